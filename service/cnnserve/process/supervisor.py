"""Keeps several workers running on one socket."""

import logging
import logging.config
import multiprocessing
import signal
import socket
import sys
import threading
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from typing import Any

from cnnserve.errors import CnnserveError, UsageError
from cnnserve.logs import LOG_CONFIG, log
from cnnserve.process.worker import run_worker
from cnnserve.serving.ledger import SHARED_BYTES, Ledger
from cnnserve.serving.team import Team
from cnnserve.settings import Settings

_SPAWN = multiprocessing.get_context("spawn")
_CHECK_SECONDS = 0.25


class Supervisor:
    def __init__(self, settings: Settings, listener: socket.socket) -> None:
        self._settings, self._listener = settings, listener
        self._memories = [_SPAWN.RawArray("B", SHARED_BYTES) for _ in range(settings.workers or 1)]
        self._complaints, self._complain = _SPAWN.Pipe(duplex=False)
        self._stopping = False

    def run(self) -> None:
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, self._stop)
        workers = [self._start(place) for place in range(len(self._memories))]
        try:
            while not self._stopping:
                wait([worker.sentinel for worker in workers], _CHECK_SECONDS)
                if self._complaints.poll():
                    raise UsageError(self._complaints.recv())
                for place, worker in enumerate(workers):
                    if not worker.is_alive() and not self._stopping:
                        log("replacing a worker", logging.WARNING, worker=worker.pid, exit_code=worker.exitcode)
                        Ledger(self._memories[place]).clear_gauges()
                        workers[place] = self._start(place)
        finally:
            self._listener.close()  # left open here, it would take connections that no worker will answer
            for worker in workers:
                worker.terminate()
            for worker in workers:
                worker.join()

    def _stop(self, *_: object) -> None:
        self._stopping = True

    def _start(self, place: int) -> Any:
        arguments = self._settings, self._listener, self._memories, place, self._complain
        worker = _SPAWN.Process(target=_work, args=arguments)
        worker.start()
        return worker


def _work(settings: Settings, listener: socket.socket, memories: list[Any], place: int, complain: Connection) -> None:
    logging.config.dictConfig(LOG_CONFIG)
    threading.Thread(target=_stop_with_supervisor, daemon=True).start()
    ledgers = [Ledger(memory) for memory in memories]
    try:
        with suppress(KeyboardInterrupt):
            run_worker(settings, listener, Team(ledgers[place], ledgers))
    except CnnserveError as error:
        complain.send(str(error))
        sys.exit(1)


def _stop_with_supervisor() -> None:
    if supervisor := multiprocessing.parent_process():
        supervisor.join()
        signal.raise_signal(signal.SIGTERM)
