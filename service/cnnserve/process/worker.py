"""One process that serves: it loads the models, then answers on the listening socket until it is told to stop."""

import socket

from cnnserve.cpus import usable_cpus
from cnnserve.logs import log
from cnnserve.process.tuning import importing, own_the_process, settle_for_serving
from cnnserve.serving.team import Team
from cnnserve.settings import Settings


def run_worker(settings: Settings, listener: socket.socket, team: Team) -> None:
    with importing():  # here, so that a supervisor stays small
        from cnnserve.http.app import app_for
        from cnnserve.process.uvicorn_server import Server
        from cnnserve.serving.service import Service

    own_the_process()
    service = Service(settings, team, threads=max(1, usable_cpus() // len(team.ledgers)))
    server = Server(app_for(service), service, settings)
    settle_for_serving()
    log("ready", url=_url(settings, listener), models=list(service.registry.routes))
    server.run([listener])


def _url(settings: Settings, listener: socket.socket) -> str:
    scheme = "https" if settings.tls_cert else "http"
    host = f"[{settings.host}]" if ":" in settings.host else settings.host
    return f"{scheme}://{host}:{listener.getsockname()[1]}"
