"""`cnnserve serve`: one listening socket, and uvicorn workers sized from the CPU quota."""

import logging.config
import os
import signal
import socket
import ssl
import sys
import tempfile
from dataclasses import replace
from functools import partial
from importlib.metadata import distributions
from pathlib import Path

import uvicorn
from starlette.types import ASGIApp
from uvicorn.config import STARTUP_FAILURE
from uvicorn.supervisors.multiprocess import Multiprocess, Process

from cnnserve.cpus import usable_cpus
from cnnserve.errors import CnnserveError, UsageError
from cnnserve.files import write_atomically
from cnnserve.logs import LOG_CONFIG, log
from cnnserve.memory import importing
from cnnserve.settings import Settings

_MOST_WORKERS = 16
_STARTUP_ERROR = "startup-error"


class _Supervisor(Multiprocess):
    def keep_subprocess_alive(self) -> None:
        """uvicorn's own check pings each worker, and waits out a long timeout on one that dies meanwhile."""
        for place, worker in enumerate(self.processes):
            if worker.exitcode == STARTUP_FAILURE:
                self.should_exit.set()
            elif worker.exitcode is not None and not self.should_exit.is_set():
                log("replacing a worker", logging.WARNING, worker=worker.pid, exit_code=worker.exitcode)
                self.processes[place] = Process(self.config, self.sockets)
                self.processes[place].start()

    def terminate_all(self) -> None:
        for listener in self.sockets:  # left open here, it would take connections that no worker will answer
            listener.close()
        super().terminate_all()


def serve(settings: Settings) -> None:
    _check(settings)
    logging.config.dictConfig(LOG_CONFIG)
    settings = replace(settings, workers=settings.workers or _default_workers(settings))
    with _listen(settings) as listener, tempfile.TemporaryDirectory(prefix="cnnserve-") as shared:
        os.environ.pop("PROMETHEUS_MULTIPROC_DIR", None)
        address = f"[{settings.host}]" if ":" in settings.host else settings.host
        url = f"{'https' if settings.tls_cert else 'http'}://{address}:{listener.getsockname()[1]}"
        config = _uvicorn_config(settings, partial(_start_worker, settings, Path(shared), url))
        try:
            if settings.workers == 1:
                signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # uvicorn raises it again once it has drained
                uvicorn.Server(config).run([listener])
            else:
                os.environ["PROMETHEUS_MULTIPROC_DIR"] = shared
                _Supervisor(config, [listener]).run()
        finally:
            if (report := Path(shared, _STARTUP_ERROR)).exists():
                raise UsageError(report.read_text(encoding="utf-8"))


def _check(settings: Settings) -> None:
    if settings.admin_key and settings.admin_key == settings.api_key:
        raise UsageError("the admin key must differ from the API key")
    if settings.tls_key and not settings.tls_cert:
        raise UsageError("--tls-key needs --tls-cert")
    if settings.tls_cert:
        try:
            ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(settings.tls_cert, settings.tls_key)
        except OSError as error:
            raise UsageError(f"the TLS certificate or key cannot be used: {error}") from error


def _default_workers(settings: Settings) -> int:
    """Each process would need its own copy of the models on the GPU, so there one process has all the threads."""
    if settings.device != "cpu" and any(distributions(name="onnxruntime-gpu")):
        from cnnserve.runtime.session import choose_device

        if choose_device(settings.device) == "cuda":
            return 1
    return min(usable_cpus(), _MOST_WORKERS)


def _listen(settings: Settings) -> socket.socket:
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        return socket.create_server((settings.host, settings.port), family=family, backlog=2048)
    except (OSError, OverflowError) as error:
        raise UsageError(f"cannot listen on {settings.host} port {settings.port}: {error}") from error


def _uvicorn_config(settings: Settings, factory: partial[ASGIApp]) -> uvicorn.Config:
    return uvicorn.Config(
        factory,
        factory=True,
        workers=settings.workers,
        http="cnnserve.api.connection:Connection",  # by name: it counts metrics, which only workers may import
        ws="none",
        lifespan="on",
        log_config=LOG_CONFIG,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        root_path=("/" + (settings.root_path or "").strip("/")).rstrip("/"),
        ssl_certfile=settings.tls_cert,
        ssl_keyfile=settings.tls_key,
        timeout_keep_alive=settings.idle_seconds,
        timeout_lame_duck=settings.drain_seconds,
        timeout_graceful_shutdown=120,
    )


def _start_worker(settings: Settings, shared: Path, url: str) -> ASGIApp:
    with importing():  # here, so that the supervisor stays small and prometheus-client finds its variable set
        from cnnserve.api.app import create_app
        from cnnserve.api.worker import Worker

    try:
        worker = Worker(settings, shared)
        worker.registry.start()
        app = create_app(worker)
    except CnnserveError as error:
        write_atomically(shared / _STARTUP_ERROR, str(error).encode(errors="replace"))
        sys.exit(STARTUP_FAILURE)
    log("ready", url=url, models=list(worker.registry.routes))
    return app
