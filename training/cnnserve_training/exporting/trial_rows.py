"""Plenty of rows to try a network on, however few examples there are."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cnnserve.arrays import Integers
from cnnserve_training.data.examples import Examples
from cnnserve_training.data.turns import in_turns

_MOST_SHIFT, _MOST_GAIN = 0.1, 1.25
_ROWS_AT_ONCE = 64


@dataclass(frozen=True)
class TrialRows:
    examples: Examples
    chosen: Integers  # the row of each trial, which may be used many times
    varied: NDArray[np.bool_]

    def batches(self, level: float = 1) -> Iterator[NDArray[Any]]:
        """The same rows each time. `level` scales each channel about its own mean, so that an offset stays."""
        random = np.random.default_rng(0)
        for start in range(0, len(self.chosen), _ROWS_AT_ONCE):
            batch = self.examples.rows[self.chosen[start : start + _ROWS_AT_ONCE]]
            for index in np.flatnonzero(self.varied[start : start + _ROWS_AT_ONCE]):
                batch[index] = _varied(batch[index], random)
            yield batch if level == 1 else np.stack([_scaled(row, level) for row in batch])


def trials_of(examples: Examples, count: int, learned: bool) -> TrialRows:
    """Rows that were `learned` are too easy as they are, so all of those are varied. Of others, only repeats are."""
    order = in_turns(examples.targets, examples.groups)
    places = np.arange(count)
    return TrialRows(examples, order[places % len(order)], learned | (places >= len(order)))


def _varied(row: NDArray[Any], random: np.random.Generator) -> NDArray[Any]:
    """Shifted, with mirrored edges, and with a little more or less contrast."""
    for axis in range(1, row.ndim):
        size = row.shape[axis]
        most = int(_MOST_SHIFT * size)
        start = random.integers(2 * most + 1)
        row = row.take(np.pad(np.arange(size), most, "reflect")[start : start + size], axis)
    return _scaled(row, _MOST_GAIN ** random.uniform(-1, 1))


def _scaled(row: NDArray[Any], gain: float) -> NDArray[Any]:
    mean = row.mean(axis=tuple(range(1, row.ndim)), keepdims=True, dtype=np.float32)
    scaled: NDArray[Any] = mean + np.float32(gain) * (row - mean)
    return scaled.round().clip(0, 255).astype(np.uint8) if row.dtype == np.uint8 else scaled
