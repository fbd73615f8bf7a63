"""Puts one worker's ASGI app together."""

from functools import cache, partial
from http import HTTPStatus
from importlib.metadata import version
from pathlib import Path

from fastapi import Request, Response
from fastapi.responses import FileResponse, JSONResponse
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp

from cnnserve.api.v2_routes import v2_router
from cnnserve.api.worker import Worker
from cnnserve.errors import CnnserveError
from cnnserve.http.gateway import Gateway
from cnnserve.http.openapi import describe
from cnnserve.http.replies import error_reply
from cnnserve.http.routes import main_router
from cnnserve.http.tracing import traced

_PLAYGROUND = Path(__file__).parents[1] / "playground"
_PAGE_POLICY = "default-src 'self'; img-src 'self' data: blob:; base-uri 'none'; form-action 'none'"


def create_app(worker: Worker) -> ASGIApp:
    api = FastAPIOffline(
        title="cnnserve",
        summary="CNN classifiers for images and signals. /v2 speaks the Open Inference Protocol.",
        version=version("cnnserve"),
        redoc_url=None,
        static_url="/docs-assets",
        swagger_ui_parameters={"validatorUrl": None},
        lifespan=lambda _: worker.running(),
        exception_handlers={CnnserveError: _our_error, HTTPException: _routing_error},
    )
    api.openapi = cache(partial(describe, api, bool(worker.settings.api_key)))  # type: ignore[method-assign]
    api.include_router(main_router(worker))
    api.include_router(v2_router(worker))
    api.mount("/playground", StaticFiles(directory=_PLAYGROUND))
    api.add_route("/", _playground, include_in_schema=False)

    app: ASGIApp = Gateway(api, worker)
    if origins := worker.settings.cors_origins:
        allowed = [origin.strip().rstrip("/") for origin in origins.split(",")]
        app = CORSMiddleware(app, allowed, ["GET", "POST"], ["*"], expose_headers=["retry-after", "x-request-id"])
    return traced(app, endpoint) if (endpoint := worker.settings.traces_endpoint) else app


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
