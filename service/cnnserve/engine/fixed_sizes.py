"""Batches of any size, on an engine that is quick only while the size stays the same.

On CUDA, each convolution of ONNX Runtime keeps its plan for the last shape alone, and makes a new one at every change.
So each of a few sizes has a session of its own, and a batch is padded to the nearest.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cnnserve.engine.session import Session, Tensors

SIZES = (1, 4, 16, 64)  # each costs a copy of the weights


class FixedSizes:
    def __init__(self, new_session: Callable[[], Session]) -> None:
        self._sessions = {size: new_session() for size in SIZES}

    def run(self, batch: NDArray[Any], outputs: Sequence[str]) -> Tensors:
        parts = [self._run_part(batch[start : start + SIZES[-1]], outputs) for start in range(0, len(batch), SIZES[-1])]
        return [np.concatenate(of_one_output) for of_one_output in zip(*parts, strict=True)]

    def _run_part(self, rows: NDArray[Any], outputs: Sequence[str]) -> Tensors:
        size = next(each for each in SIZES if each >= len(rows))
        padded = np.pad(rows, [(0, size - len(rows))] + [(0, 0)] * (rows.ndim - 1)) if size > len(rows) else rows
        return [output[: len(rows)] for output in self._sessions[size].run(padded, outputs)]
