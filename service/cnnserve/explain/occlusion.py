"""Hides one patch of the input at a time and sees how much less the model believes its answer."""

import itertools
from collections.abc import Callable

import numpy as np

from cnnserve.card import Floats

Run = Callable[[Floats], Floats]

_BUDGET_SECONDS = 1.0
_STEPS = {1: (8, 63), 2: (4, 13)}  # the fewest and most patches along an axis, by the number of axes


def occlusion_heat(row: Floats, target: int, run: Run, row_seconds: float, batch_rows: int) -> Floats:
    """0 to 1 at each position of `row`, which is normalised and has channels first."""
    sizes = row.shape[1:]
    steps = int(np.clip((_BUDGET_SECONDS / row_seconds) ** (1 / len(sizes)), *_STEPS[len(sizes)]))
    patches = list(itertools.product(*(_spans(size, steps) for size in sizes)))
    # Each channel's median is the paper behind a digit, a signal's baseline and a photo's usual shade.
    cover = np.median(row, axis=tuple(range(1, row.ndim)), keepdims=True)
    whole = _log_odds(run(row[np.newaxis]), target)[0]
    drops, hidden = np.zeros(sizes), np.zeros(sizes)
    for first in range(0, len(patches), batch_rows):
        group = patches[first : first + batch_rows]
        batch = np.repeat(row[np.newaxis], len(group), axis=0)
        for copy, patch in zip(batch, group, strict=True):
            copy[:, *patch] = cover
        for patch, odds in zip(group, _log_odds(run(batch), target), strict=True):
            drops[patch] += whole - odds
            hidden[patch] += 1
    heat = np.nan_to_num(drops / hidden, posinf=0).clip(min=0)
    return np.asarray(heat / heat.max() if heat.max() > 1e-4 else np.zeros(sizes), np.float32)


def _spans(size: int, steps: int) -> list[slice]:
    """Patches that overlap by half."""
    edges = np.unique(np.linspace(0, size, steps + 2).round().astype(int)).tolist()
    return [slice(start, end) for start, end in zip(edges, edges[2:], strict=False)] or [slice(0, size)]


def _log_odds(logits: Floats, target: int) -> Floats:
    """A probability near 1 hardly moves when evidence is hidden. Its log-odds do."""
    odds: Floats = logits[:, target] - np.logaddexp.reduce(np.delete(logits, target, axis=1), axis=1)
    return odds
