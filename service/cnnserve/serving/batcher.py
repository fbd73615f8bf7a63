"""Batching with no timer: whenever the network is free, it takes whatever is waiting."""

import asyncio
from collections import deque
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass
from time import perf_counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cnnserve.serving.metrics import ModelMeters


@dataclass(slots=True)
class _Job:
    rows: NDArray[Any]
    done: asyncio.Future[Any]
    queued_at: float
    alone: bool


class Batcher[Output]:
    def __init__(
        self, run: Callable[[NDArray[Any]], Output], most_rows: int, thread: Executor | None, meters: ModelMeters
    ) -> None:
        """Without a `thread`, batches of up to `most_rows` run on the event loop."""
        self._run, self._most_rows, self._thread, self._meters = run, most_rows, thread, meters
        self._waiting: deque[_Job] = deque()
        self._working: asyncio.Task[None] | None = None

    def submit(self, rows: NDArray[Any], alone: bool = False) -> asyncio.Future[tuple[Output, int]]:
        """Gives the output for the whole batch, and the row at which these begin. Cancelling withdraws them."""
        if self._working is None:
            self._working = asyncio.create_task(self._work())
        job = _Job(rows, self._working.get_loop().create_future(), perf_counter(), alone)
        self._waiting.append(job)
        self._meters.count_waiting(1)
        return job.done

    async def _work(self) -> None:
        try:
            await self._let_arrivals_in()
            while jobs := self._take_batch():
                await self._run_batch(jobs)
                if self._waiting:
                    await asyncio.sleep(0)  # so that these callers are answered before the next batch
        finally:
            self._working = None

    async def _let_arrivals_in(self) -> None:
        """A request that has already arrived takes two turns of the loop from its socket to here."""
        one_turn_ago = two_turns_ago = 0
        while two_turns_ago < len(self._waiting) < self._most_rows:
            one_turn_ago, two_turns_ago = len(self._waiting), one_turn_ago
            await asyncio.sleep(0)

    def _take_batch(self) -> list[_Job]:
        jobs: list[_Job] = []
        waiting, waiting_before, room = self._waiting, len(self._waiting), self._most_rows
        while waiting and (not jobs or (len(waiting[0].rows) <= room and not waiting[0].alone)):
            job = waiting.popleft()
            if not job.done.cancelled():
                jobs.append(job)
                room = 0 if job.alone else room - len(job.rows)
        self._meters.count_waiting(len(waiting) - waiting_before)
        return jobs

    async def _run_batch(self, jobs: list[_Job]) -> None:
        try:
            if self._thread or len(jobs[0].rows) > self._most_rows:
                ran = await asyncio.get_running_loop().run_in_executor(self._thread, self._timed_run, jobs)
            else:
                ran = self._timed_run(jobs)
        except Exception as error:  # handed to the callers, so that the queue keeps moving
            await self._fail_or_retry(jobs, error)
            return
        output, started, ended = ran
        first_row, queue_seconds = 0, 0.0
        for job in jobs:
            if not job.done.cancelled():
                job.done.set_result((output, first_row))
            first_row += len(job.rows)
            queue_seconds += started - job.queued_at
        self._meters.count_batch(first_row, queue_seconds, ended - started)

    async def _fail_or_retry(self, jobs: list[_Job], error: Exception) -> None:
        """Each job of a failed batch runs again by itself, so only those at fault fail and no row runs over twice."""
        for job in jobs:
            if job.done.cancelled():
                continue
            if len(jobs) == 1:
                job.done.set_exception(error)
            else:
                await self._run_batch([job])

    def _timed_run(self, jobs: list[_Job]) -> tuple[Output, float, float]:
        started = perf_counter()
        output = self._run(jobs[0].rows if len(jobs) == 1 else np.concatenate([job.rows for job in jobs]))
        return output, started, perf_counter()
