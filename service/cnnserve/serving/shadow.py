"""Runs a candidate version on requests already answered, and counts how often it disagrees."""

import asyncio
import weakref
from collections.abc import Awaitable, Callable
from typing import Any

from numpy.typing import NDArray

from cnnserve.errors import BadInputError, CnnserveError
from cnnserve.metrics import SHADOWED
from cnnserve.runtime.model import Model
from cnnserve.runtime.predictor import Outcome, Predictor, Unpack

_MOST_AT_ONCE, _MOST_BYTES = 32, 2**26
_running: weakref.WeakKeyDictionary[Predictor, dict[asyncio.Task[None], int]] = weakref.WeakKeyDictionary()

_Rerun = Callable[[], Awaitable[list[str]]]


def shadow_files(candidate: Predictor, unpack: Unpack, size: int, served: Outcome) -> None:
    _start(candidate, size, served.labels(), lambda: candidate.classify(unpack, size, Outcome.labels, lambda: None))


def shadow_tensor(candidate: Predictor, tensor: NDArray[Any], model: Model, served: NDArray[Any]) -> None:
    async def rerun() -> list[str]:
        own = candidate.model
        if (own.input_type, own.input_shape[1:]) != (model.input_type, model.input_shape[1:]):  # it would fail a batch
            raise BadInputError("the candidate takes another tensor")
        return _labels(candidate.model, (await candidate.run(tensor))[0])

    _start(candidate, tensor.nbytes, _labels(model, served), rerun)


def _labels(model: Model, scores: NDArray[Any]) -> list[str]:
    indices = scores.reshape(len(scores), -1).argmax(axis=1).tolist()
    return [model.card.labels[index] if model.card else str(index) for index in indices]


def _start(candidate: Predictor, size: int, served: list[str], rerun: _Rerun) -> None:
    """A candidate that falls behind skips requests, so that it holds a bounded amount of memory."""
    running = _running.setdefault(candidate, {})
    if len(running) >= _MOST_AT_ONCE or sum(running.values()) > _MOST_BYTES:
        SHADOWED.labels(candidate.name, candidate.version, "skipped").inc(len(served))
        return
    task = asyncio.create_task(_compare(candidate, served, rerun))
    running[task] = size
    task.add_done_callback(running.pop)


async def _compare(candidate: Predictor, served: list[str], rerun: _Rerun) -> None:
    try:
        outcomes = [
            "agreed" if ours == theirs else "disagreed" for ours, theirs in zip(await rerun(), served, strict=True)
        ]
    except CnnserveError:
        outcomes = ["failed"] * len(served)
    for outcome in outcomes:
        SHADOWED.labels(candidate.name, candidate.version, outcome).inc()
