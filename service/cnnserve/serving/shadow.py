"""Runs a candidate version on requests already answered, and counts how often it disagrees."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from numpy.typing import NDArray

from cnnserve.answers.answer import Answer, are_few
from cnnserve.answers.decisions import names_of, probabilities_of, said
from cnnserve.effort import keep, reserve
from cnnserve.engine.network import Network
from cnnserve.errors import BadInputError, CnnserveError, OverloadedError
from cnnserve.serving.budget import Budget
from cnnserve.serving.chunks import Upload
from cnnserve.serving.served_model import ServedModel

_MOST_AT_ONCE, _MOST_BYTES = 32, 2**26

Said = list[list[str]]  # each input's labels
Rerun = Callable[[], Awaitable[Said]]
Listener = Callable[[str, Said], None]  # it is told the candidate's version and labels


class Shadow:
    def __init__(self, candidate: ServedModel) -> None:
        self.candidate = candidate
        self._running: dict[asyncio.Task[None], int] = {}  # with the bytes that each holds

    def follow_upload(self, budget: Budget, upload: Upload, served: Said, on_disagreement: Listener | None) -> None:
        self._start(budget, partial(self._labels_for_upload, upload), upload.size, served, on_disagreement)

    def follow_tensor(self, budget: Budget, tensor: NDArray[Any], served_by: Network, served: NDArray[Any]) -> None:
        rerun = partial(self._labels_for_tensor, tensor, served_by)
        self._start(budget, rerun, tensor.nbytes, _labels(served_by, served))

    async def _labels_for_upload(self, upload: Upload) -> Said:
        keep(upload.size)
        if prepared := self.candidate.prepare_if_quick(upload):
            reserve(self.candidate.footprint.queued(prepared))
        answers = await self.candidate.classify(upload, prepared)
        return await labels_of(self.candidate, answers)

    async def _labels_for_tensor(self, tensor: NDArray[Any], served_by: Network) -> Said:
        keep(tensor.nbytes)
        own = self.candidate.network
        if (own.input_type, own.input_shape[1:]) != (served_by.input_type, served_by.input_shape[1:]):
            raise BadInputError("the candidate takes another tensor")
        outputs = await self.candidate.infer(tensor, counted=False)
        return _labels(own, outputs[0])

    def _start(self, budget: Budget, rerun: Rerun, size: int, served: Said, listener: Listener | None = None) -> None:
        """A candidate that falls behind skips requests, so that it holds a bounded amount of memory."""
        if len(self._running) >= _MOST_AT_ONCE or sum(self._running.values()) > _MOST_BYTES:
            self.candidate.meters.count_shadowed("skipped", len(served))
            return
        task = asyncio.create_task(self._compare(budget, rerun, served, listener))
        self._running[task] = size
        task.add_done_callback(self._running.pop)

    async def _compare(self, budget: Budget, rerun: Rerun, served: Said, listener: Listener | None) -> None:
        meters, claim = self.candidate.meters, budget.claim()
        try:
            labels = await claim.attempt(rerun)
        except CnnserveError as error:
            meters.count_shadowed("skipped" if isinstance(error, OverloadedError) else "failed", len(served))
            return
        finally:
            claim.hold_only(0)
        agreed = sum(set(ours) == set(theirs) for ours, theirs in zip(labels, served, strict=True))
        meters.count_shadowed("agreed", agreed)
        meters.count_shadowed("disagreed", len(served) - agreed)
        if listener and agreed < len(served):
            listener(self.candidate.version, labels)


async def labels_of(model: ServedModel, answers: list[Answer]) -> Said:
    def labels() -> Said:
        return [answer.labels() for answer in answers]

    return labels() if are_few(answers) else await model.on_thread(labels)


def _labels(network: Network, scores: NDArray[Any]) -> Said:
    rows, card = scores.reshape(len(scores), -1), network.card
    if card is None:
        return [[str(index)] for index in rows.argmax(axis=1).tolist()]
    return [names_of(card, marks) for marks in said(card, probabilities_of(card, rows))]
