"""uvicorn as we run it. tests/process/test_uvicorn.py fails if the internals that this relies on change."""

import os
import sys
import threading
from types import FrameType

import uvicorn
from starlette.types import ASGIApp

from cnnserve.process.uvicorn_connection import MOST_CONNECTIONS, Connection
from cnnserve.serving.service import Service
from cnnserve.settings import FINISHING_SECONDS, Settings

if sys.platform != "win32":
    import resource

_BUDGET_PER_CONNECTION = 2**16


def most_connections(budget_bytes: int) -> int:
    """It leaves descriptors for model files, and for connections that are accepted in the same turn of the loop."""
    most = min(MOST_CONNECTIONS, budget_bytes // _BUDGET_PER_CONNECTION)
    if sys.platform == "win32":
        return most
    descriptors, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    if descriptors == resource.RLIM_INFINITY:
        return most
    return min(most, descriptors - min(descriptors // 2, 128))


class Server(uvicorn.Server):
    def __init__(self, app: ASGIApp, service: Service, settings: Settings) -> None:
        class OwnConnection(Connection):
            most_open, stall_seconds = most_connections(service.memory.budget.size), settings.upload_seconds

        config = uvicorn.Config(
            app,
            workers=settings.workers,
            http=OwnConnection,
            ws="none",
            lifespan="on",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            root_path=("/" + (settings.root_path or "").strip("/")).rstrip("/"),
            ssl_certfile=settings.tls_cert,
            ssl_keyfile=settings.tls_key,
            timeout_keep_alive=settings.idle_seconds,
            timeout_lame_duck=settings.drain_seconds,
            timeout_graceful_shutdown=FINISHING_SECONDS,
        )
        super().__init__(config)
        self._service, self._stopping_seconds = service, settings.stopping_seconds

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        if not self._service.draining:
            # Python waits for its threads on the way out, and one may be stuck on a volume that is away.
            last_resort = threading.Timer(self._stopping_seconds, os._exit, [1])
            last_resort.daemon = True
            last_resort.start()
        self._service.draining = True
        super().handle_exit(sig, frame)
