"""The Open Inference Protocol apart from inference: metadata, health, statistics and the model repository."""

import asyncio
from importlib.metadata import version as package_version
from typing import Any

import orjson
from fastapi import APIRouter, Request

from cnnserve.errors import BadRequestError
from cnnserve.http.access import require_admin_key
from cnnserve.http.v2 import descriptions
from cnnserve.serving.series import totals
from cnnserve.serving.served_model import ServedModel
from cnnserve.serving.service import Service

Json = dict[str, Any]

_MOST_BODY_BYTES = 2**16
_LOAD_PATIENCE = 60


def v2_router(service: Service) -> APIRouter:
    router, one_model = APIRouter(include_in_schema=False), APIRouter()
    registry = service.registry

    def named(request: Request) -> ServedModel:
        return registry.find(request.path_params["name"], request.path_params.get("version"))

    async def statistics_of(models: list[ServedModel]) -> Json:
        counted = await asyncio.to_thread(totals, service.team.ledgers)
        return {"model_stats": [descriptions.statistics(model, counted) for model in models]}

    @router.get("/v2")
    async def server() -> Json:
        extensions = ["binary_tensor_data", "classification", "model_repository", "model_configuration", "statistics"]
        return {"name": "cnnserve", "version": package_version("cnnserve"), "extensions": extensions}

    @router.get("/v2/models")
    async def names() -> Json:
        return {"models": list(registry.routes)}

    @router.get("/v2/models/stats")
    async def all_statistics() -> Json:
        return await statistics_of([each for route in registry.routes.values() for each in route.versions.values()])

    @one_model.get("")
    async def metadata(request: Request) -> Json:
        model = named(request)
        return descriptions.metadata(model, list(registry.routes[model.name].versions))

    @one_model.get("/ready")
    async def model_ready(request: Request) -> Json:
        return {"name": named(request).name, "ready": True}

    @one_model.get("/config")
    async def configuration(request: Request) -> Json:
        return descriptions.configuration(named(request))

    @one_model.get("/stats")
    async def statistics(request: Request) -> Json:
        model = named(request)
        versions = registry.routes[model.name].versions.values()
        return await statistics_of([model] if "version" in request.path_params else list(versions))

    @router.post("/v2/repository/index")
    async def index(request: Request) -> list[Json]:
        only_ready, entries = (await _small_json(request)).get("ready"), []
        for name, version in registry.listing.files:
            ready = name in registry.routes and version in registry.routes[name].versions
            reason = registry.failures.get((name, version), "" if ready else "unloaded")
            if ready or not only_ready:
                entries.append(
                    {"name": name, "version": version, "state": "READY" if ready else "UNAVAILABLE", "reason": reason}
                )
        return entries

    @router.post("/v2/repository/models/{name}/load")
    async def load(name: str, request: Request) -> Json:
        require_admin_key(service.settings, dict(request.scope["headers"]))
        if (await _small_json(request)).get("parameters"):
            raise BadRequestError("file and config overrides are refused: put the model in the models folder")
        await registry.set_unloaded(name, False, _LOAD_PATIENCE)
        return {"name": name, "load": True}

    @router.post("/v2/repository/models/{name}/unload")
    async def unload(name: str, request: Request) -> Json:
        require_admin_key(service.settings, dict(request.scope["headers"]))
        await registry.set_unloaded(name, True, _LOAD_PATIENCE)
        return {"name": name, "unload": True}

    for prefix in ("/v2/models/{name}", "/v2/models/{name}/versions/{version}"):
        router.include_router(one_model, prefix=prefix)
    return router


async def _small_json(request: Request) -> Json:
    body = b""
    async for piece in request.stream():
        body += piece
        if len(body) > _MOST_BODY_BYTES:
            raise BadRequestError("the body is too long: file and config overrides are refused")
    try:
        return dict(orjson.loads(body or b"{}"))
    except (ValueError, TypeError) as error:
        raise BadRequestError("the body must be empty or a JSON object") from error
