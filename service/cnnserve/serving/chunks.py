"""Decodes a large upload a piece at a time, so that the network starts early and few decoded rows are held."""

from collections.abc import Generator
from dataclasses import dataclass
from time import perf_counter
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from cnnserve.classifier import Classifier
from cnnserve.effort import keep, reserve
from cnnserve.inputs.kind import InputKind
from cnnserve.inputs.prepared import Prepared
from cnnserve.inputs.sources import Input
from cnnserve.limits import Limits
from cnnserve.serving.footprint import Footprint

_CHUNK_BYTES, _CHUNK_SECONDS = 2**21, 0.05
_CHUNKS_ALIVE = 4  # one at the network, the next in pieces and joined, and a piece ahead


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


def unpack(upload: Upload, kind: InputKind, limits: Limits) -> list[Input]:
    inputs = upload.inputs(kind, limits)
    is_the_upload_itself = len(inputs) == 1 and isinstance(inputs[0].source, bytes) and inputs[0].size == upload.size
    keep(0 if is_the_upload_itself else sum(each.size for each in inputs))
    return inputs


class ChunkedDecoder:
    def __init__(self, classifier: Classifier, footprint: Footprint, upload: Upload, limits: Limits) -> None:
        self.prepared: list[Prepared] = []  # the inputs so far, without their rows
        self._most_rows = max(1, _CHUNK_BYTES // footprint.row)
        self._pieces = _pieces(classifier, footprint, upload, limits, self._most_rows, self.prepared)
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

    def close(self) -> None:
        """Frees the input that was being cut into pieces."""
        self._pieces.close()
        for prepared in self.prepared[-1:]:
            prepared.release()


def _pieces(
    classifier: Classifier, footprint: Footprint, upload: Upload, limits: Limits, most_rows: int, seen: list[Prepared]
) -> Generator[NDArray[Any]]:
    rows_to_pay_for = _CHUNKS_ALIVE * most_rows
    for prepared in classifier.prepare(unpack(upload, classifier.kind, limits), limits):
        rows = min(2 * len(prepared.rows), rows_to_pay_for)
        rows_to_pay_for -= rows
        reserve(staying := rows * footprint.row + footprint.answer(prepared))
        seen.append(prepared)
        for start in range(0, len(prepared.rows), most_rows):
            yield prepared.rows[start : start + most_rows]
        prepared.release()
        keep(staying)
