"""The Open Inference Protocol apart from inference: metadata, health, statistics and the model repository."""

import asyncio
from importlib.metadata import version as package_version
from typing import Any

import orjson
from fastapi import APIRouter, Request

from cnnserve.api.v2_tensors import DATATYPE_OF
from cnnserve.api.worker import Worker
from cnnserve.errors import BadRequestError
from cnnserve.http.access import require_admin_key
from cnnserve.metrics import model_totals
from cnnserve.runtime.model import element_type
from cnnserve.runtime.registry import Loaded

Json = dict[str, Any]

_PLATFORM = "onnxruntime_onnx"
_MOST_BODY_BYTES = 2**16
_LOAD_PATIENCE = 60


def v2_router(worker: Worker) -> APIRouter:
    router, one_model = APIRouter(include_in_schema=False), APIRouter()
    registry = worker.registry

    def named(request: Request) -> Loaded:
        return registry.find(request.path_params["name"], request.path_params.get("version"))

    @router.get("/v2")
    async def server() -> Json:
        extensions = ["binary_tensor_data", "classification", "model_repository", "model_configuration", "statistics"]
        return {"name": "cnnserve", "version": package_version("cnnserve"), "extensions": extensions}

    @router.get("/v2/models")
    async def names() -> Json:
        return {"models": list(registry.routes)}

    @router.get("/v2/models/stats")
    async def all_statistics() -> Json:
        return await _statistics([each for route in registry.routes.values() for each in route.versions.values()])

    @one_model.get("")
    async def metadata(request: Request) -> Json:
        loaded = named(request)
        name = loaded.predictor.name
        return {
            "name": name,
            "versions": list(registry.routes[name].versions),
            "platform": _PLATFORM,
            **_tensors(loaded),
        }

    @one_model.get("/ready")
    async def model_ready(request: Request) -> Json:
        return {"name": named(request).predictor.name, "ready": True}

    @one_model.get("/config")
    async def configuration(request: Request) -> Json:
        return _configuration(named(request))

    @one_model.get("/stats")
    async def statistics(request: Request) -> Json:
        loaded = named(request)
        versions = registry.routes[loaded.predictor.name].versions.values()
        return await _statistics([loaded] if "version" in request.path_params else list(versions))

    @router.post("/v2/repository/index")
    async def index(request: Request) -> list[Json]:
        only_ready, entries = (await _small_json(request)).get("ready"), []
        for name, version in registry.files:
            ready = name in registry.routes and version in registry.routes[name].versions
            failure = registry.failures.get((name, version))
            reason = failure.reason if failure else "" if ready else "unloaded"
            if ready or not only_ready:
                entries.append(
                    {"name": name, "version": version, "state": "READY" if ready else "UNAVAILABLE", "reason": reason}
                )
        return entries

    @router.post("/v2/repository/models/{name}/load")
    async def load(name: str, request: Request) -> Json:
        require_admin_key(worker.settings, dict(request.scope["headers"]))
        if (await _small_json(request)).get("parameters"):
            raise BadRequestError("file and config overrides are refused: put the model in the models folder")
        await registry.set_unloaded(name, False, _LOAD_PATIENCE)
        return {"name": name, "load": True}

    @router.post("/v2/repository/models/{name}/unload")
    async def unload(name: str, request: Request) -> Json:
        require_admin_key(worker.settings, dict(request.scope["headers"]))
        await registry.set_unloaded(name, True, _LOAD_PATIENCE)
        return {"name": name, "unload": True}

    for prefix in ("/v2/models/{name}", "/v2/models/{name}/versions/{version}"):
        router.include_router(one_model, prefix=prefix)
    return router


async def _small_json(request: Request) -> Json:
    body = b""
    async for piece in request.stream():
        if len(body := body + piece) > _MOST_BODY_BYTES:
            raise BadRequestError("the body is too long: file and config overrides are refused")
    try:
        return dict(orjson.loads(body or b"{}"))
    except (ValueError, TypeError) as error:
        raise BadRequestError("the body must be empty or a JSON object") from error


def _tensors(loaded: Loaded) -> Json:
    def described(tensor: Any, flat: bool) -> Json:
        shape = [size if isinstance(size, int) else -1 for size in tensor.shape]
        if loaded.triton.hides_batch:
            shape = [max(shape)] if flat else shape[1:]
        return {"name": tensor.name, "datatype": DATATYPE_OF[element_type(tensor)], "shape": shape}

    model = loaded.predictor.model
    return {"inputs": [described(model.input, False)], "outputs": [described(each, True) for each in model.outputs]}


def _configuration(loaded: Loaded) -> Json:
    predictor = loaded.predictor
    batched = not loaded.triton.hides_batch and not isinstance(predictor.model.input.shape[0], int)
    inputs, outputs = (
        [
            {"name": each["name"], "data_type": f"TYPE_{each['datatype']}", "dims": each["shape"][batched:]}
            for each in side
        ]
        for side in _tensors(loaded).values()
    )
    dims = inputs[0]["dims"]
    channels_last = dims[-1:] in ([1], [3]) and dims[0] not in (1, 3)
    inputs[0]["format"] = "FORMAT_NONE" if len(dims) != 3 else "FORMAT_NHWC" if channels_last else "FORMAT_NCHW"
    most = predictor.limits.max_items if batched else 0
    return {"name": predictor.name, "platform": _PLATFORM, "max_batch_size": most, "input": inputs, "output": outputs}


async def _statistics(models: list[Loaded]) -> Json:
    totals = await asyncio.to_thread(model_totals)
    return {"model_stats": [_model_statistics(each.predictor.name, each.predictor.version, totals) for each in models]}


def _model_statistics(name: str, version: str, totals: dict[tuple[str, ...], float]) -> Json:
    rows, batches = (int(totals.get((name, version, f"batch_size_{part}"), 0)) for part in ("sum", "count"))
    stages = {"compute_input": "decode", "queue": "queue", "compute_infer": "inference"}
    times = {
        key: {"count": rows, "ns": int(1e9 * totals.get((name, version, stage), 0))} for key, stage in stages.items()
    }
    times["success"] = {"count": rows, "ns": sum(each["ns"] for each in times.values())}
    return {
        "name": name,
        "version": version,
        "inference_count": rows,
        "execution_count": batches,
        "inference_stats": times,
    }
