"""Puts the ASGI app together."""

import os
from dataclasses import fields
from functools import cache, partial
from http import HTTPStatus
from importlib.metadata import version
from pathlib import Path
from typing import Any

from fastapi import Request, Response
from fastapi.responses import FileResponse, JSONResponse
from fastapi_offline import FastAPIOffline
from pydantic import TypeAdapter, ValidationError
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp

from cnnserve.cpus import usable_cpus
from cnnserve.errors import CnnserveError, UsageError, describe_invalid
from cnnserve.http.gateway import Gateway
from cnnserve.http.openapi import describe
from cnnserve.http.replies import error_reply
from cnnserve.http.routes import main_router
from cnnserve.http.tracing import traced
from cnnserve.http.v2.routes import v2_router
from cnnserve.serving.service import Service
from cnnserve.serving.team import Team
from cnnserve.settings import BUNDLED_MODELS, AppSettings

_PLAYGROUND = Path(__file__).parent / "playground"
_PAGE_POLICY = "default-src 'self'; img-src 'self' data: blob:; base-uri 'none'; form-action 'none'"


def create_app(
    models: str | os.PathLike[str] = BUNDLED_MODELS, *, threads: int | None = None, **settings: Any
) -> ASGIApp:
    """The whole service as an ASGI app, to mount in another or to give to any ASGI server. The models are loaded now.

    `models` is a folder or a file. `settings` are those of `cnnserve serve`, such as `api_key` or `max_pixels`, apart
    from those of the process and its socket. `threads` defaults to the usable CPUs.
    """
    known = [setting.name for setting in fields(AppSettings) if setting.name != "models"]
    if unknown := settings.keys() - known:
        raise UsageError(f"an app has no setting {min(unknown)!r}: choose from {', '.join(known)}")
    try:
        checked = TypeAdapter(AppSettings).validate_python(settings | {"models": Path(models).absolute()})
    except ValidationError as error:
        raise UsageError(describe_invalid(error)) from None
    return app_for(Service(checked, Team.of_one(), usable_cpus() if threads is None else threads))


def app_for(service: Service) -> ASGIApp:
    api = FastAPIOffline(
        title="cnnserve",
        summary="CNN classifiers for images and signals. /v2 speaks the Open Inference Protocol.",
        version=version("cnnserve"),
        redoc_url=None,
        static_url="/docs-assets",
        swagger_ui_parameters={"validatorUrl": None},
        exception_handlers={CnnserveError: _our_error, HTTPException: _routing_error},
    )
    api.openapi = cache(partial(describe, api, bool(service.settings.api_key)))  # type: ignore[method-assign]
    api.include_router(main_router(service))
    api.include_router(v2_router(service))
    api.mount("/playground", StaticFiles(directory=_PLAYGROUND))
    api.add_route("/", _playground, include_in_schema=False)

    app: ASGIApp = Gateway(api, service)
    if origins := service.settings.cors_origins:
        allowed = [origin.strip().rstrip("/") for origin in origins.split(",")]
        app = CORSMiddleware(
            app, allowed, ["GET", "POST", "PUT"], ["*"], expose_headers=["retry-after", "x-request-id"]
        )
    return traced(app, endpoint) if (endpoint := service.settings.traces_endpoint) else app


async def _playground(_: Request) -> Response:
    return FileResponse(_PLAYGROUND / "index.html", headers={"content-security-policy": _PAGE_POLICY})


async def _our_error(_: Request, error: CnnserveError) -> Response:
    reply = error_reply(error)
    headers = {name.decode(): value.decode() for name, value in reply.headers or ()}
    return Response(reply.body, reply.status, headers, reply.content_type.decode())


async def _routing_error(request: Request, error: HTTPException) -> Response:
    status = HTTPStatus(error.status_code)
    message = f"{status.phrase}: {request.method} {request.scope['path'][:200]!r}. /docs lists the routes"
    return JSONResponse({"error": message, "code": status.name.lower()}, status, error.headers)
