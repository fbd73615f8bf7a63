"""One worker's state, and its upkeep."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

from cnnserve.engine.devices import Placement
from cnnserve.logs import log
from cnnserve.serving.admission import Admission
from cnnserve.serving.capture import Capture
from cnnserve.serving.capture_folder import CaptureFolder
from cnnserve.serving.metrics import WorkerMeters
from cnnserve.serving.registry import Registry
from cnnserve.serving.sizing import Sizing
from cnnserve.serving.team import Team
from cnnserve.settings import AppSettings

_HOUSEKEEPING_SECONDS = 0.5


class Service:
    def __init__(self, settings: AppSettings, team: Team, threads: int) -> None:
        """Loads the models. It needs no event loop until its first request."""
        self.settings, self.team = settings, team
        self.meters = WorkerMeters(team.own)
        self.admission = Admission(settings)
        placement = Placement.chosen(settings.device, settings.precision, threads)
        self.registry = Registry(settings, placement, team, self.meters)
        self.registry.start()
        self.memory = Sizing(len(team.ledgers), settings.max_memory_bytes)
        self.capture = Capture(CaptureFolder(settings.capture, settings.capture_bytes)) if settings.capture else None
        self.draining = False
        self._upkeep: asyncio.Task[None] | None = None

    def running_loop(self) -> asyncio.AbstractEventLoop:
        """Starts the upkeep if need be: an app that is mounted in another is never told when its server starts."""
        if self._upkeep is None or self._upkeep.done():
            self._upkeep = asyncio.create_task(self._keep_up())
        return self._upkeep.get_loop()

    async def _keep_up(self) -> None:
        await asyncio.gather(
            _repeat(self._keep_house, _HOUSEKEEPING_SECONDS),
            _repeat(self.registry.refresh, self.settings.poll_seconds),
        )

    async def _keep_house(self) -> None:
        self.team.beat()
        self.admission.expire_uploads()
        self.meters.measure_process()
        await self.memory.review()
        self.meters.show_budget(self.memory.budget)


async def _repeat(chore: Callable[[], Awaitable[None]], seconds: float) -> None:
    while True:
        try:
            await chore()
        except Exception:
            log("internal error", logging.ERROR, traceback=True)
        await asyncio.sleep(seconds)
