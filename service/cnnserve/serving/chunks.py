"""Decodes a large upload a piece at a time, so that the network starts early and few decoded rows are held."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from time import perf_counter
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from cnnserve.classifier import Classifier
from cnnserve.inputs.kind import InputKind
from cnnserve.inputs.prepared import Prepared
from cnnserve.inputs.sources import Input
from cnnserve.limits import Limits

_CHUNK_BYTES, _CHUNK_SECONDS = 2**21, 0.05


class Upload(Protocol):
    """What a caller sent, not yet looked into."""

    @property
    def size(self) -> int: ...

    def inputs(self, kind: InputKind, limits: Limits) -> list[Input]: ...


@dataclass(slots=True)
class Chunk:
    rows: NDArray[Any]
    is_last: bool
    seconds: float  # that it took to decode


class ChunkedDecoder:
    def __init__(self, classifier: Classifier, upload: Upload, limits: Limits) -> None:
        self.prepared: list[Prepared] = []  # the inputs so far, without their rows
        self._most_rows = max(1, _CHUNK_BYTES // (4 * math.prod(classifier.card.input.shape)))
        self._pieces = _pieces(classifier, upload, limits, self._most_rows, self.prepared)
        self._piece_ahead: NDArray[Any] | None = None

    def next_chunk(self) -> Chunk:
        """Bounded in size, and in the time taken to make it."""
        started = perf_counter()
        held = [next(self._pieces) if self._piece_ahead is None else self._piece_ahead]
        count, self._piece_ahead = len(held[0]), None
        for piece in self._pieces:
            if count >= self._most_rows or perf_counter() > started + _CHUNK_SECONDS:
                self._piece_ahead = piece
                break
            held.append(piece)
            count += len(piece)
        return Chunk(np.concatenate(held), self._piece_ahead is None, perf_counter() - started)


def _pieces(
    classifier: Classifier, upload: Upload, limits: Limits, most_rows: int, seen: list[Prepared]
) -> Iterator[NDArray[Any]]:
    for prepared in classifier.prepare(upload.inputs(classifier.kind, limits), limits):
        seen.append(prepared)
        for start in range(0, len(prepared.rows), most_rows):
            yield prepared.rows[start : start + most_rows]
        prepared.release()
