"""The routes that FastAPI serves: models, health and metrics."""

import asyncio

from fastapi import APIRouter, Response

from cnnserve.errors import NotReadyError
from cnnserve.http.schemas import LoadFailure, ModelEntry, ModelList, Problem
from cnnserve.serving.registry import Registry
from cnnserve.serving.series import EXPOSITION_TYPE, exposition
from cnnserve.serving.service import Service


def main_router(service: Service) -> APIRouter:
    router, registry = APIRouter(), service.registry

    @router.get("/v1/models", tags=["models"])
    async def list_models() -> ModelList:
        """Every model in service, and every file that failed to load."""
        return ModelList(
            models=[_entry(registry, name, None) for name, route in registry.routes.items() if route.default],
            failures=_failures(registry),
        )

    @router.get("/v1/models/{name}", tags=["models"], responses={"4XX": {"model": Problem}})
    async def show_model(name: str, version: str | None = None) -> ModelEntry:
        """A model's card, and the device and precision really in use."""
        return _entry(registry, name, version)

    @router.get("/health/live", tags=["operations"])
    @router.get("/v2/health/live", include_in_schema=False)
    async def live() -> dict[str, bool]:
        return {"live": True}

    @router.get("/health/ready", tags=["operations"], responses={503: {"model": Problem}})
    @router.get("/v2/health/ready", include_in_schema=False)
    async def ready() -> dict[str, bool]:
        if service.draining or not registry.routes:
            raise NotReadyError("the server is shutting down" if service.draining else "no model is loaded")
        for name in registry.never_routed:  # so that a rollout stops here, and the replicas that can answer stay
            registry.find(name)
        return {"ready": True}

    @router.get(
        "/metrics", tags=["operations"], response_class=Response, responses={200: {"content": {"text/plain": {}}}}
    )
    async def metrics() -> Response:
        """Prometheus metrics, summed over all workers."""
        service.meters.measure_process()
        service.meters.show_budget(service.memory.budget)
        text = await asyncio.to_thread(exposition, service.team.ledgers)
        return Response(text, media_type=EXPOSITION_TYPE)

    return router


def _entry(registry: Registry, name: str, version: str | None) -> ModelEntry:
    route = registry.route(name, version)
    model = route.find(version)
    return ModelEntry(
        name=name,
        version=model.version,
        versions=list(route.versions),
        candidate=route.candidate.version if route.candidate else None,
        device=model.network.placement.device,
        precision=model.network.precision,
        card=model.network.card,
        failures=[failure for failure in _failures(registry) if failure.name == name],
    )


def _failures(registry: Registry) -> list[LoadFailure]:
    return [LoadFailure(name=key[0], version=key[1], error=reason) for key, reason in registry.failures.items()]
