"""The one predict path of the server: decode, batch, answer. Tiny work stays on the event loop."""

import asyncio
import math
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import astuple, dataclass
from time import perf_counter
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from cnnserve.card import BeatInput, InputSpec
from cnnserve.errors import BadInputError, CnnserveError, TooLargeError, first_line
from cnnserve.inputs.items import Inputs, prepared_items
from cnnserve.inputs.prepared import Prepared, joined
from cnnserve.limits import Limits
from cnnserve.metrics import ModelMeters
from cnnserve.runtime.batcher import Batcher
from cnnserve.runtime.model import Model, Tensors
from cnnserve.runtime.scores import OVERFLOW, Result, Scores

T = TypeVar("T")

# Work within these takes about a millisecond at most. Since every limit is checked before the work that it
# bounds, trying a request under them is a cheap way to learn that it needs a thread.
QUICK = Limits(max_body_bytes=96 * 1024, max_pixels=128 * 128, max_items=8, max_samples=2**16, max_windows=32)
_CHUNK_BYTES, _CHUNK_SECONDS = 2**21, 0.05
_LONG_REQUESTS_AT_ONCE, _MOST_ROWS_ANSWERED_ON_LOOP = 32, 64


# Unpacks a request under the given limits. It may run on a thread, and more than once.
Unpack = Callable[[InputSpec, Limits], Inputs]
_Share = tuple[Scores, slice]  # a batch's scores, and one caller's rows among them


@dataclass(slots=True)
class Outcome:
    inputs: Inputs
    prepared: list[Prepared]
    scores: Scores
    first_row: int

    def each(self, read: Callable[..., T], *options: int) -> list[T]:
        """`read` is a method of Scores that takes an input and its first row."""
        found: list[T] = []
        row = self.first_row
        try:
            for prepared in self.prepared:
                found.append(read(self.scores, prepared, row, *options))
                row += len(prepared.rows)
        except CnnserveError as error:
            raise self.inputs.naming(len(found), error) from error
        return found

    def labels(self) -> list[str]:
        return [self.scores.card.labels[overall.argmax()] for overall in self.each(Scores.overall)]


class Predictor:
    """One version of one model, in service."""

    def __init__(self, name: str, version: str, model: Model, limits: Limits, threads: int) -> None:
        self.name, self.version, self.model, self.limits = name, version, model, limits
        self.meters = ModelMeters(name, version, model.card, model.device, model.precision)
        self._batcher = Batcher(model, self.meters)
        self._quick = Limits(*map(min, astuple(QUICK), astuple(limits)))
        self._spec = model.card.input if model.card else None
        self._quick_bytes = -1 if isinstance(self._spec, BeatInput) else QUICK.max_body_bytes
        # Each model has its own threads, so that a busy one cannot starve another. The spare lets small
        # files pass a huge one.
        self._decoders = ThreadPoolExecutor(threads + 1, "decode")
        self._long_requests = asyncio.Semaphore(_LONG_REQUESTS_AT_ONCE)  # bounds the decoded rows in memory
        self.explaining = asyncio.Lock()

    async def classify(
        self, unpack: Unpack, size: int, finish: Callable[[Outcome], T], before_waiting: Callable[[], None]
    ) -> T:
        """`finish` makes the answer. `before_waiting` is called if the work is long enough to be worth cancelling."""
        spec = self._spec or self.model.require_card().input
        if size <= self._quick_bytes:
            started = perf_counter()
            try:
                inputs = unpack(spec, self._quick)
                prepared = list(prepared_items(spec, inputs, self._quick))
            except TooLargeError:
                pass
            else:
                if not self.model.light:
                    before_waiting()
                scores, first_row = await self._batcher.submit(joined(prepared)[:], True, perf_counter() - started)
                return finish(Outcome(inputs, prepared, scores, first_row))
        before_waiting()
        async with self._long_requests:
            outcome = await self._classify_in_chunks(spec, unpack)
        if len(outcome.scores.outputs[0]) <= _MOST_ROWS_ANSWERED_ON_LOOP:
            return finish(outcome)
        return await self.on_thread(lambda: finish(outcome))

    async def run(self, tensor: NDArray[Any], raw: bool = False) -> Tensors:
        if not self.model.batches:
            try:
                return (await self._batcher.submit(tensor, raw))[0].outputs
            except Exception as error:  # with free dimensions, only the graph knows which shapes it can take
                raise BadInputError(f"the model cannot take this tensor: {first_line(error)}") from error
        return _outputs(await self._in_batches(tensor, raw))

    async def infer(self, tensor: NDArray[Any]) -> Tensors:
        """A caller's own tensor, whose outputs are checked and, where the card gives them a meaning, counted."""
        if self._spec is None:
            outputs = await self.run(tensor)
            if not all(np.isfinite(output).all() for output in outputs):
                raise BadInputError(OVERFLOW)
            return outputs
        shares = await self._in_batches(tensor, False)
        for prediction in [each for scores, rows in shares for each in scores.predictions(rows)]:
            self.meters.note_prediction(prediction)
        return _outputs(shares)

    def on_thread(self, work: Callable[[], T]) -> asyncio.Future[T]:
        return asyncio.get_running_loop().run_in_executor(self._decoders, work)

    def counted(self, outcome: Outcome) -> list[Result]:
        """The results, which the metrics now have too."""
        results = outcome.each(Scores.result, outcome.inputs.options.top_k)
        for result in results:
            if "windows" in result:  # at once: there may be too many for the event loop
                self.meters.count_predictions([(each["index"], each["probability"]) for each in result["windows"]])
            else:
                self.meters.note_prediction((result["index"], result["probability"]))
        return results

    async def _in_batches(self, tensor: NDArray[Any], raw: bool) -> list[_Share]:
        """Rows go a batch at a time, so that other callers' turns come in between."""
        shares = []
        for start in range(0, len(tensor), self.model.batch_rows):
            rows = tensor[start : start + self.model.batch_rows]
            scores, first = await self._batcher.submit(rows, raw)
            shares.append((scores, slice(first, first + len(rows))))
        return shares

    async def _classify_in_chunks(self, spec: InputSpec, unpack: Unpack) -> Outcome:
        inputs: list[Inputs] = []
        prepared: list[Prepared] = []

        def chunks() -> Iterator[tuple[NDArray[Any], bool]]:
            inputs.append(unpack(spec, self.limits))
            yield from _chunks(spec, inputs[0], self.limits, prepared)

        def decode() -> tuple[NDArray[Any], bool]:
            started = perf_counter()
            try:
                return next(remaining)
            finally:
                self.meters.decode.inc(perf_counter() - started)

        remaining, logits, more = chunks(), [], True
        decoding = self.on_thread(decode)
        try:
            while more:
                rows, more = await decoding
                if more:  # the next chunk is decoded while the network runs this one
                    decoding = self.on_thread(decode)
                logits.append((await self.run(rows, raw=True))[0])
        finally:
            decoding.cancel()
        return Outcome(inputs[0], prepared, Scores([np.concatenate(logits)], self.model.card), 0)


def _outputs(shares: list[_Share]) -> Tensors:
    pieces = [[output[rows] for output in scores.outputs] for scores, rows in shares]
    return pieces[0] if len(pieces) == 1 else [np.concatenate(each) for each in zip(*pieces, strict=True)]


def _chunks(
    spec: InputSpec, inputs: Inputs, limits: Limits, seen: list[Prepared]
) -> Iterator[tuple[NDArray[Any], bool]]:
    """Rows bounded in size and in the time taken to make them, each with whether more follow."""
    most_rows = max(1, _CHUNK_BYTES // (4 * math.prod(spec.shape)))
    held: list[NDArray[Any]] = []
    count, deadline = 0, perf_counter() + _CHUNK_SECONDS
    for prepared in prepared_items(spec, inputs, limits):
        seen.append(prepared)
        for start in range(0, len(prepared.rows), most_rows):
            if held and (count >= most_rows or perf_counter() > deadline):
                yield np.concatenate(held), True
                held, count, deadline = [], 0, perf_counter() + _CHUNK_SECONDS
            held.append(prepared.rows[start : start + most_rows])
            count += len(held[-1])
        prepared.release()
    yield np.concatenate(held), False
