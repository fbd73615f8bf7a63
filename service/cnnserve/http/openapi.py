"""The OpenAPI document. FastAPI never sees the inference routes, so they are described here."""

from http import HTTPStatus
from typing import Any

from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi
from pydantic.json_schema import models_json_schema

from cnnserve.http.query import ExplainOptions
from cnnserve.http.replies import STATUSES
from cnnserve.http.schemas import Answer, Explanation, Problem
from cnnserve.inputs.options import Options

Json = dict[str, Any]

_FILE = {"type": "string", "format": "binary"}
_IMAGE = {"type": "string", "description": "An image file in base64, or a data URL."}
_SAMPLES = {"type": "array", "items": {"type": "number"}, "minItems": 1}
_SIGNAL = {"anyOf": [_SAMPLES, {"type": "array", "items": _SAMPLES, "description": "One list for each channel."}]}


def describe(app: FastAPI, keyed: bool) -> Json:
    document = get_openapi(title=app.title, version=app.version, summary=app.summary, routes=app.routes)
    shapes = [(each, "serialization") for each in (Answer, Explanation, Problem)]
    _, schemas = models_json_schema(shapes, ref_template="#/components/schemas/{model}")  # type: ignore[arg-type]
    document["components"]["schemas"] |= schemas["$defs"]
    predict = _operation("predict", "Classify images or signals", "Answer")
    explain = _operation("explain", "Show why the model answered so", "Explanation")
    explain["responses"]["200"]["content"]["image/png"] = {"schema": _FILE}
    explain["responses"]["200"]["content"]["application/octet-stream"] = {"schema": _FILE}
    explain["parameters"] += [_query(*each) for each in ExplainOptions.model_json_schema()["properties"].items()]
    inference = {
        f"/v1/models/{{name}}/{name}": {"post": operation, "put": operation | {"operationId": f"{name}_by_put"}}
        for name, operation in (("predict", predict), ("explain", explain))
    }
    document["paths"] = inference | document["paths"]
    if keyed:
        document["components"]["securitySchemes"] = {
            "bearer": {"type": "http", "scheme": "bearer"},
            "key": {"type": "apiKey", "in": "header", "name": "X-API-Key"},
        }
        for path, operations in document["paths"].items():
            for operation in operations.values() if path.startswith("/v1") else ():
                operation["security"] = [{"bearer": []}, {"key": []}]
    return document


def _operation(name: str, summary: str, answer: str) -> Json:
    options = Options.model_json_schema()["properties"]
    rate = {"sample_rate": options["sample_rate"]}
    forms: list[Json] = [
        {"image": _IMAGE},
        {"images": {"type": "array", "items": _IMAGE, "minItems": 1}},
        {"signal": _SIGNAL} | rate,
        {"signals": {"type": "array", "items": _SIGNAL, "minItems": 1}} | rate,
    ]
    bodies = {
        "multipart/form-data": {"type": "object", "properties": {"files": {"type": "array", "items": _FILE}}},
        "application/octet-stream": _FILE,
        "application/json": {
            "oneOf": [{"type": "object", "properties": each, "required": [*each][:1]} for each in forms]
        },
    }
    problems = {str(code): _response(HTTPStatus(code).phrase, "Problem") for code in STATUSES.values() if code != 499}
    return {
        "operationId": name,
        "summary": summary,
        "description": "Send a file, multipart files under any field name, or JSON. The bytes decide the format.",
        "tags": ["inference"],
        "parameters": [
            {"name": "name", "in": "path", "required": True, "schema": {"type": "string"}, "example": "mnist"},
            _query("version", {"type": "string", "description": "Default: the highest, or the one in traffic.toml."}),
            *(_query(option, schema) for option, schema in options.items()),
        ],
        "requestBody": {"required": True, "content": {kind: {"schema": schema} for kind, schema in bodies.items()}},
        "responses": {"200": _response("A result for each input", answer)} | problems,
    }


def _query(name: str, schema: Json) -> Json:
    own = schema["anyOf"][0] if "anyOf" in schema else schema  # a query has no null
    return {"name": name, "in": "query", "description": schema["description"], "schema": own}


def _response(description: str, shape: str) -> Json:
    return {
        "description": description,
        "content": {"application/json": {"schema": {"$ref": f"#/components/schemas/{shape}"}}},
    }
