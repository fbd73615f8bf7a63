"""Plenty of rows to try a network on, however few examples there are."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cnnserve_training.data.dataset import Integers
from cnnserve_training.data.examples import Examples

_MOST_SHIFT, _MOST_GAIN = 0.1, 1.25
_ROWS_AT_ONCE = 64


@dataclass(frozen=True)
class Trials:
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


def trials_of(examples: Examples, count: int, learned: bool) -> Trials:
    """Rows that were `learned` are too easy as they are, so all of those are varied. Of others, only repeats are."""
    order = in_turns(examples.targets, examples.groups)
    places = np.arange(count)
    return Trials(examples, order[places % len(order)], learned | (places >= len(order)))


def in_turns(targets: Integers, groups: Integers) -> Integers:
    """Shuffled so that classes take turns, and groups within each class. The first rows then hold the rare ones."""
    order = np.random.default_rng(0).permutation(len(targets))
    classes_in_groups = targets * (groups.max() + 1) + groups
    for keys in (classes_in_groups, targets):
        order = order[np.argsort(_times_seen_before(keys[order]), kind="stable")]
    return order


def _times_seen_before(keys: Integers) -> Integers:
    by_key = np.argsort(keys, kind="stable")
    times = np.empty(len(keys), np.int64)
    times[by_key] = np.arange(len(keys)) - np.searchsorted(keys[by_key], keys[by_key])
    return times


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
