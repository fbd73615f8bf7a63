"""Runs a candidate version on requests already answered, and counts how often it disagrees."""

import asyncio
from collections.abc import Coroutine
from typing import Any

from numpy.typing import NDArray

from cnnserve.answers.answer import Answer
from cnnserve.engine.network import Network
from cnnserve.errors import BadInputError, CnnserveError
from cnnserve.serving.chunks import Upload
from cnnserve.serving.served_model import ServedModel

_MOST_AT_ONCE, _MOST_BYTES = 32, 2**26


class Shadow:
    def __init__(self, candidate: ServedModel) -> None:
        self.candidate = candidate
        self._running: dict[asyncio.Task[None], int] = {}  # with the bytes that each holds

    def follow_upload(self, upload: Upload, served: list[Answer]) -> None:
        self._start(self._labels_for_upload(upload), upload.size, [answer.label() for answer in served])

    def follow_tensor(self, tensor: NDArray[Any], served_by: Network, served: NDArray[Any]) -> None:
        self._start(self._labels_for_tensor(tensor, served_by), tensor.nbytes, _labels(served_by, served))

    async def _labels_for_upload(self, upload: Upload) -> list[str]:
        answers = await self.candidate.classify(upload, self.candidate.prepare_if_quick(upload))
        return [answer.label() for answer in answers]

    async def _labels_for_tensor(self, tensor: NDArray[Any], served_by: Network) -> list[str]:
        own = self.candidate.network
        if (own.input_type, own.input_shape[1:]) != (served_by.input_type, served_by.input_shape[1:]):
            raise BadInputError("the candidate takes another tensor")
        outputs = await self.candidate.infer(tensor, counted=False)
        return _labels(own, outputs[0])

    def _start(self, rerun: Coroutine[None, None, list[str]], size: int, served: list[str]) -> None:
        """A candidate that falls behind skips requests, so that it holds a bounded amount of memory."""
        if len(self._running) >= _MOST_AT_ONCE or sum(self._running.values()) > _MOST_BYTES:
            rerun.close()
            self.candidate.meters.count_shadowed("skipped", len(served))
            return
        task = asyncio.create_task(self._compare(rerun, served))
        self._running[task] = size
        task.add_done_callback(self._running.pop)

    async def _compare(self, rerun: Coroutine[None, None, list[str]], served: list[str]) -> None:
        meters = self.candidate.meters
        try:
            labels = await rerun
        except CnnserveError:
            meters.count_shadowed("failed", len(served))
            return
        agreed = sum(ours == theirs for ours, theirs in zip(labels, served, strict=True))
        meters.count_shadowed("agreed", agreed)
        meters.count_shadowed("disagreed", len(served) - agreed)


def _labels(network: Network, scores: NDArray[Any]) -> list[str]:
    indices = scores.reshape(len(scores), -1).argmax(axis=1).tolist()
    return [network.card.labels[index] if network.card else str(index) for index in indices]
