"""`cnnserve serve`: one listening socket, and workers sized from the CPU quota."""

import logging.config
import signal
import socket
import ssl
import sys
from dataclasses import replace
from importlib.metadata import distributions
from typing import Any

from cnnserve.cpus import usable_cpus
from cnnserve.errors import UsageError
from cnnserve.logs import LOG_CONFIG
from cnnserve.memory import usable_memory
from cnnserve.process.supervisor import Supervisor
from cnnserve.process.worker import run_worker
from cnnserve.serving.team import Team
from cnnserve.settings import Settings

_MOST_WORKERS = 16
_LEAST_WORKER_BYTES = 384 * 2**20  # a third of it is the idle process


def serve(**options: Any) -> None:
    settings = Settings(**options)
    _check_tls(settings)
    logging.config.dictConfig(LOG_CONFIG)
    settings = replace(settings, workers=settings.workers or _default_workers(settings))
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # uvicorn raises it again once it has drained
    with _listen(settings) as listener:
        if settings.workers == 1:
            run_worker(settings, listener, Team.of_one())
        else:
            Supervisor(settings, listener).run()


def _check_tls(settings: Settings) -> None:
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
        from cnnserve.engine.devices import choose_device

        if choose_device(settings.device) == "cuda":
            return 1
    return max(1, min(usable_cpus(), usable_memory() // _LEAST_WORKER_BYTES, _MOST_WORKERS))


def _listen(settings: Settings) -> socket.socket:
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        return socket.create_server((settings.host, settings.port), family=family, backlog=2048)
    except (OSError, OverflowError) as error:
        raise UsageError(f"cannot listen on {settings.host} port {settings.port}: {error}") from error
