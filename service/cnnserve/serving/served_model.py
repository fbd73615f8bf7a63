"""One version of one model, in service: its Classifier's steps, with a queue in front of the network."""

import asyncio
import math
from collections.abc import Callable, Coroutine, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import astuple
from functools import cached_property
from itertools import compress
from time import perf_counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cnnserve.answers.answer import OVERFLOW, Answer
from cnnserve.answers.scores import Scores
from cnnserve.classifier import Classifier
from cnnserve.effort import hurried, keep, reserve
from cnnserve.engine.network import Network
from cnnserve.engine.row_trial import keeps_rows_apart
from cnnserve.engine.session import Tensors
from cnnserve.errors import BadInputError, TooLargeError, first_line
from cnnserve.explain.explanation import Explanation
from cnnserve.inputs.prepared import Prepared, Rows, all_rows
from cnnserve.inputs.sources import Input
from cnnserve.limits import Limits
from cnnserve.serving.batcher import Batcher
from cnnserve.serving.chunks import ChunkedDecoder, Upload
from cnnserve.serving.footprint import Footprint
from cnnserve.serving.ledger import Ledger
from cnnserve.serving.metrics import ModelMeters
from cnnserve.serving.threads import on_thread, wait_out
from cnnserve.serving.triton_config import TritonConfig

# Work within these takes about a millisecond at most. Since every limit is checked before the work that it
# bounds, trying an upload under them is a cheap way to learn that it needs a thread.
QUICK = Limits(max_body_bytes=96 * 1024, max_pixels=128 * 128, max_items=8, max_samples=2**16, max_windows=32)
_LONG_REQUESTS_AT_ONCE = 32
_MOST_SCORES_JOINED_ON_LOOP = 2**16


class ServedModel:
    def __init__(
        self,
        name: str,
        version: str,
        network: Network,
        triton: TritonConfig,
        limits: Limits,
        ledger: Ledger,
    ) -> None:
        self.name, self.version = name, version
        self.network, self.triton, self.limits = network, triton, limits
        self.signature = triton.signature(network)
        self._tensors_share_batches = self.signature.is_batched and keeps_rows_apart(network)
        self.meters = ModelMeters(ledger, name, version, network)
        self.explaining = asyncio.Lock()  # one request at a time, since each takes the network for a second
        self._quick_limits = Limits(*map(min, astuple(QUICK), astuple(limits), strict=True))
        # Each model has its own threads, so that a busy one cannot starve another. The spare decoder lets small
        # files pass a huge one.
        self._decoders = ThreadPoolExecutor(network.placement.threads + 1, "decode")
        self._network_thread = None if network.is_quick else ThreadPoolExecutor(1, "inference")
        self._long_requests = asyncio.Semaphore(_LONG_REQUESTS_AT_ONCE)  # bounds the decoded rows in memory

    @cached_property
    def classifier(self) -> Classifier:
        """Raises NoCardError for a model that takes tensors only."""
        return Classifier(self.network)

    @cached_property
    def footprint(self) -> Footprint:
        return Footprint(self.classifier.card, self.network.batch_rows)

    def prepare_if_quick(self, upload: Upload) -> list[Prepared] | None:
        """None if it would hold up the event loop."""
        classifier, limits = self.classifier, self._quick_limits
        if upload.size > QUICK.max_body_bytes or not classifier.kind.can_be_quick:
            return None
        started, before = perf_counter(), hurried.set(True)
        try:
            prepared = list(classifier.prepare(upload.inputs(classifier.kind, limits), limits))
        except TooLargeError:
            return None
        finally:
            hurried.reset(before)
        self.meters.count_decoding(perf_counter() - started)
        return prepared

    async def classify(self, upload: Upload, prepared: list[Prepared] | None) -> list[Answer]:
        """`prepared` is what `prepare_if_quick` made of the upload."""
        if prepared is None:
            return await self._classify_in_chunks(upload)
        scores, first_row = await self._rows_queue.submit(all_rows(prepared)[:])
        return self.classifier.answer(prepared, scores, first_row)

    async def explain(self, source: Input, window: int | None, label: str | None) -> Explanation:
        """Through the model's own queue, so that predictions get a turn between any two of its batches."""
        classifier = self.classifier
        prepared = await self.on_thread(list, classifier.prepare([source], self.limits))
        reserve(self.footprint.explaining() + (staying := self.footprint.explanation(prepared[0])))
        [answer] = await self._answer(prepared, await self._score(prepared[0].rows, self._rows_queue))
        study = await self.on_thread(classifier.study, answer, window, label)
        trials = [scores for batch in study.trials() for scores in await self._score(batch, self._normalized_queue)]
        explanation = await self.on_thread(study.conclude, trials)
        prepared[0].release()
        keep(staying)
        return explanation

    async def infer(self, tensor: NDArray[Any], counted: bool = True) -> Tensors:
        """The graph's outputs for a caller's own tensor. A shadow's are compared, not counted, so must be finite."""
        if self.network.card is None:
            outputs = await self._infer_without_card(tensor)
        else:
            shares = await self._run_tensor(tensor, self._normalized_queue)
            if counted:
                self._count_finite_rows(tensor, shares)
            outputs = [_joined([scores.logits[rows] for scores, rows in shares])]
        if not counted and not np.isfinite(outputs[0]).all():
            raise BadInputError(OVERFLOW)
        return outputs

    def output_values(self, tensor: NDArray[Any]) -> int:
        """How many `infer` will give. An output with free sizes is taken to be as large as the input."""
        fixed_per_row, free_outputs = self._output_sizes
        return len(tensor) * fixed_per_row + tensor.size * free_outputs

    def on_thread[T, *Arguments](
        self, work: Callable[[*Arguments], T], *arguments: *Arguments
    ) -> Coroutine[None, None, T]:
        return on_thread(self._decoders, work, *arguments)

    @cached_property
    def _output_sizes(self) -> tuple[int, int]:
        shapes = [output.shape[1:] for output in self.network.outputs]
        return sum(math.prod(shape) for shape in shapes if -1 not in shape), sum(-1 in shape for shape in shapes)

    @cached_property
    def _rows_queue(self) -> Batcher[Scores]:
        return self._queue_for(self.classifier.run_batch)

    @cached_property
    def _normalized_queue(self) -> Batcher[Scores]:
        return self._queue_for(self.classifier.run_normalized)

    @cached_property
    def _cardless_queue(self) -> Batcher[Tensors]:
        return self._queue_for(self.network.run)

    def _queue_for[T](self, run: Callable[[NDArray[Any]], T]) -> Batcher[T]:
        return Batcher(run, self.network.batch_rows, self._network_thread, self.meters)

    async def _classify_in_chunks(self, upload: Upload) -> list[Answer]:
        decoder, parts = ChunkedDecoder(self.classifier, self.footprint, upload, self.limits), []
        async with self._long_requests:
            ahead = None
            try:
                chunk = await self.on_thread(decoder.next_chunk)
                while True:
                    self.meters.count_decoding(chunk.seconds)
                    # The next chunk is decoded while the network runs this one.
                    ahead = None if chunk.is_last else asyncio.create_task(self.on_thread(decoder.next_chunk))
                    parts += await self._score(chunk.rows, self._rows_queue)
                    if ahead is None:
                        return await self._answer(decoder.prepared, parts)
                    chunk = await ahead
            finally:
                if ahead:
                    ahead.cancel()
                    await wait_out(ahead)
                decoder.close()

    async def _answer(self, prepared: list[Prepared], parts: list[Scores]) -> list[Answer]:
        def answer() -> list[Answer]:
            return self.classifier.answer(prepared, Scores.joined(parts))

        are_few = sum(part.logits.size for part in parts) <= _MOST_SCORES_JOINED_ON_LOOP
        return answer() if are_few else await self.on_thread(answer)

    async def _infer_without_card(self, tensor: NDArray[Any]) -> Tensors:
        shares = await self._run_tensor(tensor, self._cardless_queue)
        if not self._tensors_share_batches:
            return shares[0][0]
        pieces = [[output[rows] for output in outputs] for outputs, rows in shares]
        return [_joined(list(of_one_output)) for of_one_output in zip(*pieces, strict=True)]

    async def _run_tensor[T](self, tensor: NDArray[Any], queue: Batcher[T]) -> list[tuple[T, slice]]:
        """Only the graph knows which values and free sizes it can take."""
        try:
            if self._tensors_share_batches:
                return await self._in_batches(tensor, queue)
            output, _ = await queue.submit(tensor, alone=True)
            return [(output, slice(0, len(tensor)))]
        except Exception as error:
            if self.network.can_batch:  # if zeros fail too, the engine is at fault and not the caller
                await queue.submit(np.zeros_like(tensor[:1]))
            raise BadInputError(f"the model cannot take this tensor: {first_line(error)}") from error

    def _count_finite_rows(self, tensor: NDArray[Any], shares: list[tuple[Scores, slice]]) -> None:
        """A row with NaN or infinity, going in or coming out, is no prediction."""
        finite = np.isfinite(tensor)
        all_finite, first = np.count_nonzero(finite) == finite.size, 0
        for scores, rows in shares:
            counted: Iterable[int] = range(rows.start, rows.stop)
            last = first + rows.stop - rows.start
            if not all_finite or scores.overflowed is not None:
                went_in = finite[first:last].reshape(last - first, -1).all(axis=1)
                came_out = np.isfinite(scores.logits[rows]).all(axis=1)
                counted = compress(counted, went_in & came_out)
            self.meters.count_predictions(scores.ranked(1), counted)
            first = last

    async def _score(self, rows: Rows, queue: Batcher[Scores]) -> list[Scores]:
        return [scores[own_rows] for scores, own_rows in await self._in_batches(rows, queue)]

    async def _in_batches[T](self, rows: Rows, queue: Batcher[T]) -> list[tuple[T, slice]]:
        """Each batch's output, and the caller's rows in it. One goes at a time, so that other callers get turns."""
        shares = []
        for start in range(0, len(rows), self.network.batch_rows):
            part = rows[start : start + self.network.batch_rows]
            output, first_row = await queue.submit(part)
            shares.append((output, slice(first_row, first_row + len(part))))
        return shares


def _joined(arrays: list[NDArray[Any]]) -> NDArray[Any]:
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)
