"""One worker process's state, and its upkeep."""

import asyncio
import logging
import os
import signal
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from pathlib import Path
from types import FrameType

from cnnserve.api.call import Admission
from cnnserve.cpus import usable_cpus
from cnnserve.logs import log
from cnnserve.memory import settle_for_serving
from cnnserve.metrics import ProcessMeter, publish_noted
from cnnserve.runtime.board import Board
from cnnserve.runtime.registry import Registry
from cnnserve.runtime.session import Placement, choose_device
from cnnserve.settings import Settings


class Worker:
    def __init__(self, settings: Settings, shared_folder: Path) -> None:
        self.settings = settings
        threads = max(1, usable_cpus() // (settings.workers or 1))
        placement = Placement(choose_device(settings.device), settings.precision, threads)
        self.registry = Registry(settings.models, placement, settings.limits, Board(shared_folder))
        self.admission = Admission(settings)
        self.process_meter = ProcessMeter()
        self.draining = False
        self._parent = os.getppid()

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        for number in (signal.SIGTERM, signal.SIGINT):
            self._drain_on(number)
        settle_for_serving()
        chores = [_repeat(self._keep_house, 0.5), _repeat(self.registry.refresh, self.settings.poll_seconds)]
        try:
            yield
        finally:
            for chore in chores:
                chore.cancel()

    def _drain_on(self, number: signal.Signals) -> None:
        stop_serving = signal.getsignal(number)  # uvicorn's

        def handle(number: int, frame: FrameType | None) -> None:
            self.draining = True
            if callable(stop_serving):
                stop_serving(number, frame)

        signal.signal(number, handle)

    async def _keep_house(self) -> None:
        self.admission.expire_uploads()
        self.process_meter.update()
        publish_noted()  # of callers who left, and so got no answer
        if self.settings.workers != 1 and os.getppid() != self._parent:  # the supervisor was killed
            signal.raise_signal(signal.SIGTERM)


def _repeat(chore: Callable[[], Awaitable[None]], seconds: float) -> asyncio.Task[None]:
    async def forever() -> None:
        while True:
            await asyncio.sleep(seconds)
            try:
                await chore()
            except Exception:
                log("internal error", logging.ERROR, traceback=True)

    return asyncio.create_task(forever())
