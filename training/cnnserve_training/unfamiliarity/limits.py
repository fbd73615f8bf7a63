"""How far is too far, from the distances of familiar inputs alone."""

from dataclasses import dataclass

import numpy as np

from cnnserve.answers.unfamiliarity import mean_distances
from cnnserve.arrays import Doubles, Integers
from cnnserve.card import Detector

SUM = "together"

_MANY_ROWS, _FEW_ROWS, _FEWEST_ROWS = 1000, 100, 25  # a few leave more of the familiar unseen
_NORMAL_TAIL = 1.8  # in a normal distribution, the 99th percentile is this many ninth deciles from the median
_FLAGGED, _FLAGGED_OF_FEW_PHOTOS = 0.012, 0.03  # shares of familiar inputs
_MARGIN, _MARGIN_FOR_CLIPS = 0.3, 1.1  # for the next person, machine or day; and for the next voice and room
_LEAST_LIMIT = 0.25


@dataclass(frozen=True)
class Familiar:
    """Rows that the distances were not fitted to."""

    distances: Doubles  # rows by views, with their sum last
    owners: Integers

    @property
    def first_rows(self) -> Integers:
        return np.flatnonzero(np.diff(self.owners, prepend=-1))


def usual_and_unit(samples: list[Familiar]) -> tuple[Doubles, Doubles]:
    """Each view's median, and the way from there to its ninth decile, or less of it where the tail is long."""
    quantiles = [
        np.quantile(each.distances, [0.5, 0.9, _share_below(0.01, each.distances)], axis=0) for each in samples
    ]
    middle, high, highest = np.max(quantiles, axis=0)
    return middle, np.maximum(high - middle, (highest - middle) / _NORMAL_TAIL).clip(min=1e-3)


def detector_for(views: list[str], samples: list[Familiar], of_clips: bool) -> Detector:
    """The limits hold for each of `samples`, the first of which is the largest."""
    largest = samples[0]
    usual_rows = int(np.median(np.diff(largest.first_rows, append=len(largest.owners))))
    # Foreign photos come close to familiar ones, and with few of those a rarer limit would rest on the oddest.
    flagged = _FLAGGED_OF_FEW_PHOTOS if len(largest.owners) < _MANY_ROWS and "meaning" in views else _FLAGGED
    if len(samples) == 1:  # no second sample can raise the limits, and the network may have learned from this one
        flagged = (flagged + _FLAGGED) / 2
    margin = _MARGIN_FOR_CLIPS if of_clips else _MARGIN * max(1, _FEW_ROWS / max(len(largest.owners), _FEWEST_ROWS))
    row_limits = mean_limits = _limits(views, [each.distances for each in samples], flagged, margin)
    if usual_rows > 1:
        means = [mean_distances(row_limits, each.distances.astype(np.float32), each.first_rows) for each in samples]
        mean_limits = _limits(views, means, flagged, margin)
    return Detector(views=views, row_limits=row_limits, mean_limits=mean_limits, usual_rows=usual_rows)


def _limits(views: list[str], samples: list[Doubles], flagged: float, margin: float) -> list[float]:
    """The sum catches what is a little odd in several views. A view's own limit catches what only it can see."""
    limits = []
    for column, view in enumerate(views):
        is_main = view == SUM or len(views) == 1
        own_share = flagged if is_main else flagged / 10
        limit = max(float(np.quantile(each[:, column], _share_below(own_share, each))) for each in samples)
        is_well_known = view == SUM or (is_main and len(samples[0]) >= _MANY_ROWS)
        limits.append(round(max(limit if is_well_known else limit + margin, _LEAST_LIMIT), 4))
    return limits


def _share_below(flagged: float, sample: Doubles) -> float:
    """More than one example lies above, so that no stray one sets a limit."""
    return 1 - max(flagged, min(1.5 / len(sample), 0.5))
