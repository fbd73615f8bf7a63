"""Batching with no timer: whenever the model is free, it takes whatever is waiting."""

import asyncio
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from time import perf_counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cnnserve.inputs.normalize import normalize
from cnnserve.metrics import ModelMeters
from cnnserve.runtime.model import Model
from cnnserve.runtime.scores import Scores

Ticket = asyncio.Future[tuple[Scores, int]]  # a batch's scores, and the row at which the job's own begin


@dataclass(slots=True)
class _Job:
    rows: NDArray[Any]
    raw: bool
    decode_seconds: float
    ticket: Ticket
    queued: float


class Batcher:
    def __init__(self, model: Model, meters: ModelMeters) -> None:
        self._model, self._meters = model, meters
        self._loop = asyncio.get_running_loop()
        self._waiting: deque[_Job] = deque()
        self._busy = self._depth_shown = False
        self._thread = ThreadPoolExecutor(1, "inference")

    def submit(self, rows: NDArray[Any], raw: bool, decode_seconds: float = 0) -> Ticket:
        """Raw rows are normalised here, and their decoding counted here, because once a batch is cheaper."""
        ticket: Ticket = self._loop.create_future()
        self._waiting.append(_Job(rows, raw, decode_seconds, ticket, perf_counter()))
        if not self._busy:
            self._busy = True
            self._loop.call_soon(self._gather, 0, 0)
        elif not self._model.light:
            self._show_depth()
        return ticket

    def _gather(self, one_turn_ago: int, two_turns_ago: int) -> None:
        """Lets in the requests that have already arrived. One takes two turns of the loop from its socket to here."""
        if two_turns_ago < len(self._waiting) < self._model.batch_rows:
            self._loop.call_soon(self._gather, len(self._waiting), one_turn_ago)
        else:
            self._start()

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
        room, waiting = self._model.batch_rows, self._waiting
        while waiting and (not jobs or (len(waiting[0].rows) <= room and waiting[0].raw == jobs[0].raw)):
            job = waiting.popleft()
            if not job.ticket.cancelled():  # its caller has left
                jobs.append(job)
                room -= len(job.rows)
        if waiting or self._depth_shown:
            self._show_depth()
        return jobs

    def _show_depth(self) -> None:
        self._meters.queue_depth.set(len(self._waiting))
        self._depth_shown = bool(self._waiting)

    def _run(self, jobs: list[_Job]) -> Scores | Exception:
        started, model, meters = perf_counter(), self._model, self._meters
        try:
            batch = jobs[0].rows if len(jobs) == 1 else np.concatenate([job.rows for job in jobs])
            outputs = model.run(normalize(model.require_card().input, batch) if jobs[0].raw else batch)
        except Exception as error:  # handed to the callers, so that the queue keeps moving
            return error
        meters.inference.inc(perf_counter() - started)
        meters.queue.inc(sum([started - job.queued for job in jobs]))
        meters.decode.inc(sum([job.decode_seconds for job in jobs]))
        meters.batch_size.observe(len(batch))
        return Scores(outputs, model.card)

    def _finish(self, jobs: list[_Job], outcome: Scores | Exception) -> None:
        row = 0
        for job in jobs:
            if job.ticket.cancelled():
                pass
            elif isinstance(outcome, Exception):
                job.ticket.set_exception(outcome)
            else:
                job.ticket.set_result((outcome, row))
            row += len(job.rows)
        if self._waiting:
            self._loop.call_soon(self._start)
        else:
            self._busy = False
