"""Keeps several workers running on one socket, replacing any that dies or freezes."""

import logging
import logging.config
import multiprocessing
import signal
import socket
import sys
import threading
import time
from contextlib import suppress
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Any

from cnnserve.errors import CnnserveError, UsageError
from cnnserve.logs import LOG_CONFIG, log
from cnnserve.process.worker import run_worker
from cnnserve.serving.ledger import SHARED_BYTES, Ledger
from cnnserve.serving.team import Team
from cnnserve.settings import Settings

_SPAWN = multiprocessing.get_context("spawn")
_CHECK_SECONDS = 0.1
# Counted in checks, not by the clock, so that a pause of the whole container is held against no worker.
_FROZEN_CHECKS = round(12 / _CHECK_SECONDS)
_LEAST_BACK_OFF, _MOST_BACK_OFF, _STEADY_SECONDS = 0.5, 10, 30


class Supervisor:
    def __init__(self, settings: Settings, listener: socket.socket) -> None:
        self._settings, self._listener = settings, listener
        memories = [_SPAWN.RawArray("B", SHARED_BYTES) for _ in range(settings.workers or 1)]
        self._places = [_Place(settings, listener, memories, number) for number in range(len(memories))]
        self._stopping = False

    def run(self) -> None:
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, self._stop)
        try:
            self._keep_workers_running()
        finally:
            self._listener.close()  # left open here, it would take connections that no worker will answer
            self._end_workers()

    def _stop(self, *_: object) -> None:
        self._stopping = True

    def _keep_workers_running(self) -> None:
        while not self._stopping:
            for place in self._places:
                complaint = place.check()
                if complaint and not any(each.team.has_ever_joined() for each in self._places):
                    raise UsageError(complaint)
                if complaint:
                    log("a worker cannot start", logging.ERROR, reason=complaint)
                place.fill()
            time.sleep(_CHECK_SECONDS)

    def _end_workers(self) -> None:
        deadline = time.monotonic() + self._settings.stopping_seconds
        for place in self._places:
            if place.worker:
                place.worker.terminate()
        while any(place.worker for place in self._places) and time.monotonic() < deadline:
            time.sleep(_CHECK_SECONDS)
            for place in self._places:
                place.check()
        for place in self._places:
            if place.worker:
                place.worker.kill()


class _Place:
    """One worker after another, on the same ledger."""

    def __init__(self, settings: Settings, listener: socket.socket, memories: list[Any], number: int) -> None:
        self._complaints, complain = _SPAWN.Pipe(duplex=False)
        self._arguments = settings, listener, memories, number, complain
        ledger = Ledger(memories[number])
        self.team = Team(ledger, [ledger])
        self.worker: BaseProcess | None = None
        self._back_off = 0.0
        self._ended: BaseProcess | None = None
        self._started_at = self._next_start = self._heartbeats = 0.0
        self._silent_checks = 0

    def fill(self) -> None:
        if self.worker or time.monotonic() < self._next_start:
            return
        if self._ended:
            log("replacing a worker", logging.WARNING, worker=self._ended.pid, exit_code=self._ended.exitcode)
        self._started_at, self._silent_checks = time.monotonic(), 0
        worker = _SPAWN.Process(target=_work, args=self._arguments)
        try:
            worker.start()
            self.worker = worker
        except OSError as error:  # out of memory, processes or descriptors
            self._wait_longer()
            log("a worker cannot start", logging.ERROR, reason=str(error))

    def check(self) -> str | None:
        """Kills a frozen worker, and clears up after a dead one. Returns the reason if one could not start."""
        if self.worker is None:
            return None
        if self.worker.is_alive():
            heartbeats = self.team.heartbeats()
            self._silent_checks = self._silent_checks + 1 if heartbeats == self._heartbeats else 0
            self._heartbeats = heartbeats
            if self._silent_checks == _FROZEN_CHECKS:
                log("killing a frozen worker", logging.ERROR, worker=self.worker.pid)
                self.worker.kill()
            return None
        self._ended, self.worker = self.worker, None
        self.team.own.clear_gauges()
        self._wait_longer()
        return self._complaints.recv() if self._complaints.poll() else None

    def _wait_longer(self) -> None:
        """The first worker to end is replaced at once. Those that keep ending wait twice as long each time."""
        if time.monotonic() - self._started_at > _STEADY_SECONDS:
            self._back_off = 0
        self._next_start = time.monotonic() + self._back_off
        self._back_off = min(max(2 * self._back_off, _LEAST_BACK_OFF), _MOST_BACK_OFF)


def _work(settings: Settings, listener: socket.socket, memories: list[Any], number: int, complain: Connection) -> None:
    logging.config.dictConfig(LOG_CONFIG)
    ledgers = [Ledger(memory) for memory in memories]
    team = Team(ledgers[number], ledgers)
    threading.Thread(target=_watch_over, args=[team], daemon=True).start()
    try:
        with suppress(KeyboardInterrupt):
            run_worker(settings, listener, team)
    except CnnserveError as error:
        complain.send(str(error))
        sys.exit(1)


def _watch_over(team: Team) -> None:
    """Beats while the models load. After that the event loop must, to show that it still turns."""
    supervisor = multiprocessing.parent_process()
    assert supervisor
    while supervisor.is_alive():
        if not team.has_joined():
            team.beat()
        supervisor.join(1)
    signal.raise_signal(signal.SIGTERM)
