"""How far a figure from a sample may be from the truth."""

import math
from statistics import NormalDist

import numpy as np

from cnnserve.arrays import Doubles, Integers

Interval = tuple[float, float]

DOUBT = 0.05  # intervals hold the truth 95% of the time
_LEAST_GROUPS = 8  # fewer say too little of their own spread


def interval_of(hits: int, count: int) -> Interval | None:
    """Wilson's, for a share."""
    if not count:
        return None
    z = NormalDist().inv_cdf(1 - DOUBT / 2)
    middle = (hits + z**2 / 2) / (count + z**2)
    reach = z * math.sqrt(hits * (count - hits) / count + z**2 / 4) / (count + z**2)
    return round(max(0, middle - reach), 6), round(min(1, middle + reach), 6)


def examples_to_show(share: float) -> int | None:
    """How many, all of them hits, would put that interval above `share`."""
    return math.ceil(NormalDist().inv_cdf(1 - DOUBT / 2) ** 2 * share / (1 - share)) if share < 1 else None


def paired_interval(changes: Integers, groups: Integers, doubt: float = DOUBT) -> Interval:
    """For the mean of `changes`, which are 1 where an input was fixed and -1 where it was broken.

    Half an input of each kind is added (Agresti and Min, 2005), so that a few that all agree do not give certainty.
    Where inputs come in many groups, it is as much wider as those vary.
    """
    padded: Doubles = np.append(changes, [1, -1, 0, 0]).astype(float)
    weights = np.append(np.ones(len(changes)), [0.5] * 4)
    middle = float(np.average(padded, weights=weights))
    variance = float(np.average((padded - middle) ** 2, weights=weights) / weights.sum())
    if (count := len(np.unique(groups))) >= _LEAST_GROUPS:
        by_group = np.bincount(groups, changes - changes.mean())
        variance = max(variance, float(by_group @ by_group) / len(changes) ** 2 * count / (count - 1))
    reach = NormalDist().inv_cdf(1 - doubt / 2) * math.sqrt(variance)
    return round(max(-1, middle - reach), 6), round(min(1, middle + reach), 6)
