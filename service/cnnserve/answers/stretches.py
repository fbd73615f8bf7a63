"""Which stretches of a long signal stand out from the rest, by more than stray windows would.

Each window gives evidence for or against, as log-odds, and evidence adds up along the signal, as in a CUSUM chart.
A stretch needs a total that grows with the logarithm of the signal's length, as the most that chance gives does.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cnnserve.arrays import Doubles, Marks

_MARGIN = 10  # the odds needed, for each independent window of the signal
_MOST_OF_ONE_WINDOW = 0.75  # of the evidence needed: however sure it is, a lone window is not enough
_MOST_AGAINST = 5
_CARDS_WEIGHT = 20  # in windows: of the card's share of strays, beside the signal's own


@dataclass(frozen=True, slots=True)
class Stretch:
    rows: slice
    evidence: float


def of_other_classes(probabilities: Doubles, usual: int, stray_share: float, novelty: float) -> list[Stretch]:
    """Where the class is not the `usual` one. `novelty` is the share of a window that the one before does not cover."""
    is_rival = np.arange(probabilities.shape[1]) != usual
    rival = probabilities.max(axis=1, where=is_rival, initial=1e-30)
    log_odds = np.log(rival / probabilities[:, usual].clip(min=1e-30))
    if not (log_odds > 0).any():
        return []
    # Some machines or people stray far more than validation data did, and some less. The rest of the signal tells.
    rest = log_odds[~marked(_standing_out(log_odds, stray_share, novelty), len(log_odds))]
    strays, windows = novelty * np.count_nonzero(rest > 0), novelty * len(rest)
    return _standing_out(log_odds, (strays + _CARDS_WEIGHT * stray_share) / (windows + _CARDS_WEIGHT), novelty)


def of_unfamiliar_rows(unfamiliar: Marks, stray_share: float, novelty: float) -> list[Stretch]:
    if not unfamiliar.any():
        return []
    return _standing_out(np.where(unfamiliar, -1, 1) * math.log(stray_share), stray_share, novelty)


def marked(stretches: list[Stretch], count: int) -> Marks:
    marks = np.zeros(count, bool)
    for stretch in stretches:
        marks[stretch.rows] = True
    return marks


def run_starts(values: NDArray[np.generic]) -> NDArray[np.int64]:
    """Where each run of equal values begins."""
    return np.flatnonzero(np.concatenate([[True], values[1:] != values[:-1]]))


def _standing_out(log_odds: Doubles, stray_share: float, novelty: float) -> list[Stretch]:
    needed = math.log(_MARGIN * max(1, len(log_odds) * novelty))
    # No window proves more than the rate of strays allows, whatever probability the network gives it.
    most = min(-math.log(stray_share), _MOST_OF_ONE_WINDOW * needed)
    evidence = novelty * log_odds.clip(-_MOST_AGAINST, most)
    starts = run_starts(evidence > 0)
    edges = np.append(starts, len(evidence))
    return [
        Stretch(slice(int(edges[first]), int(edges[last + 1])), total)
        for first, last, total in _climbs(np.add.reduceat(evidence, starts), needed)
    ]


def _climbs(steps: Doubles, needed: float) -> Iterator[tuple[int, int, float]]:
    """The first step, last step and height of each climb of `needed` or more. A fall as deep ends one."""
    first = last = 0
    level = height = 0.0
    for place, step in enumerate(steps.tolist()):
        level += step
        if level > height:
            height, last = level, place
        elif level <= 0 or level <= height - needed:
            if height >= needed:
                yield first, last, height
            first, level, height = place + 1, 0.0, 0.0
    if height >= needed:
        yield first, last, height
