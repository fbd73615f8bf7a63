"""Hides one part of the input at a time and sees how much less the model believes its answer."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from cnnserve.arrays import Floats

_BUDGET_SECONDS, _NOTICEABLE_SECONDS = 1.0, 0.15
_STEPS = {1: (8, 63), 2: (4, 13)}  # the fewest and most patches along an axis, by the number of axes


def is_slow_to_occlude(row_seconds: float) -> bool:
    """For a picture, with all the patches that it should have."""
    return row_seconds * _STEPS[2][1] ** 2 > _NOTICEABLE_SECONDS


def heat_of_cells(log_odds: Floats, grid: tuple[int, ...], sizes: tuple[int, ...]) -> Floats:
    """From a label's log-odds with no cell of the last maps hidden, and then with each."""
    drops = np.nan_to_num(log_odds[0] - log_odds[1:], posinf=0, neginf=0).reshape(grid)
    return _from_0_to_1(np.asarray(Image.fromarray(drops).resize((sizes[1], sizes[0]), Image.Resampling.BILINEAR)))


class Occlusion:
    def __init__(self, row: Floats, row_seconds: float) -> None:
        """`row` is normalised, with channels first. It gets as many patches as the network can run in the budget."""
        self._row, self._sizes = row, row.shape[1:]
        axes = len(self._sizes)
        steps = int(np.clip((_BUDGET_SECONDS / row_seconds) ** (1 / axes), *_STEPS[axes]))
        self._patches = list(itertools.product(*(_spans(size, steps) for size in self._sizes)))
        # Each channel's median is the paper behind a digit, a signal's baseline and a photo's usual shade.
        self._cover = np.median(row, axis=tuple(range(1, row.ndim)), keepdims=True)

    def trials(self, batch_rows: int) -> Iterator[Floats]:
        """Batches for the network: the row as it is, and then with each patch hidden."""
        yield self._row[np.newaxis]
        for first in range(0, len(self._patches), batch_rows):
            patches = self._patches[first : first + batch_rows]
            batch = np.repeat(self._row[np.newaxis], len(patches), axis=0)
            for copy, patch in zip(batch, patches, strict=True):
                copy[:, *patch] = self._cover
            yield batch

    def heat(self, log_odds: Floats) -> Floats:
        """0 to 1 at each position, from a label's log-odds in all the trials."""
        whole, *with_patch_hidden = log_odds
        drops, times_hidden = np.zeros(self._sizes), np.zeros(self._sizes)
        for patch, odds in zip(self._patches, with_patch_hidden, strict=True):
            drops[patch] += whole - odds
            times_hidden[patch] += 1
        mean_drops: NDArray[np.float64] = drops / times_hidden
        return _from_0_to_1(np.nan_to_num(mean_drops, posinf=0))


def _from_0_to_1(drops: NDArray[Any]) -> Floats:
    highest = drops.max()
    return np.asarray(drops.clip(min=0) / highest if highest > 1e-4 else np.zeros(drops.shape), np.float32)


def _spans(size: int, steps: int) -> list[slice]:
    """Patches that overlap by half."""
    edges = np.unique(np.linspace(0, size, steps + 2).round().astype(int)).tolist()
    return [slice(start, end) for start, end in zip(edges, edges[2:], strict=False)] or [slice(0, size)]
