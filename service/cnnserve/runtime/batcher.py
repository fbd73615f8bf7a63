"""Batching with no timer: whenever the model is free, it takes whatever is waiting."""

import asyncio
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from time import perf_counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cnnserve.metrics import ModelMeters
from cnnserve.runtime.model import Model
from cnnserve.runtime.scores import Scores

Ticket = asyncio.Future[tuple[Scores, int]]  # a batch's scores, and the row at which the job's own begin
_Job = tuple[NDArray[Any], Ticket, float]


class Batcher:
    def __init__(self, model: Model, meters: ModelMeters) -> None:
        self._model, self._meters = model, meters
        self._loop = asyncio.get_running_loop()
        self._waiting: deque[_Job] = deque()
        self._busy = self._depth_shown = False
        self._thread = ThreadPoolExecutor(1, "inference")

    def submit(self, rows: NDArray[Any]) -> Ticket:
        ticket: Ticket = self._loop.create_future()
        self._waiting.append((rows, ticket, perf_counter()))
        if not self._busy:
            self._busy = True
            self._loop.call_soon(self._start)  # after the other requests that arrived with this one have joined
        elif not self._model.light:
            self._show_depth()
        return ticket

    def _start(self) -> None:
        if not (jobs := self._take()):
            self._busy = False
        elif self._model.light:
            self._finish(jobs, self._run(jobs))
        else:
            running = self._loop.run_in_executor(self._thread, self._run, jobs)
            running.add_done_callback(lambda done: self._finish(jobs, done.result()))

    def _take(self) -> list[_Job]:
        jobs: list[_Job] = []
        room = self._model.batch_rows
        while self._waiting and (not jobs or len(self._waiting[0][0]) <= room):
            job = self._waiting.popleft()
            if not job[1].cancelled():  # its caller has left
                jobs.append(job)
                room -= len(job[0])
        if self._waiting or self._depth_shown:
            self._show_depth()
        return jobs

    def _show_depth(self) -> None:
        self._meters.queue_depth.set(len(self._waiting))
        self._depth_shown = bool(self._waiting)

    def _run(self, jobs: list[_Job]) -> Scores | Exception:
        started = perf_counter()
        try:
            batch = jobs[0][0] if len(jobs) == 1 else np.concatenate([job[0] for job in jobs])
            scores = Scores(self._model.run(batch), self._model.card)
        except Exception as error:  # handed to the callers, so that the queue keeps moving
            return error
        self._meters.inference.inc(perf_counter() - started)
        self._meters.queue.inc(sum([started - job[2] for job in jobs]))
        self._meters.batch_size.observe(len(batch))
        return scores

    def _finish(self, jobs: list[_Job], outcome: Scores | Exception) -> None:
        row = 0
        for rows, ticket, _ in jobs:
            if ticket.cancelled():
                pass
            elif isinstance(outcome, Exception):
                ticket.set_exception(outcome)
            else:
                ticket.set_result((outcome, row))
            row += len(rows)
        if self._waiting:
            self._loop.call_soon(self._start)
        else:
            self._busy = False
