"""The stretches of an ECG that have no true beat."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from cnnserve.arrays import Floats
from cnnserve.effort import reserve
from cnnserve.inputs.prepared import Gaps, Positions

_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 2, 10
_T_WAVE_SECONDS, _P_WAVE_SECONDS, _QRS_SECONDS = 0.6, 0.3, 0.08  # how far each reaches from its beat's peak
_FLAT, _FAINT, _RESTLESS = 1e-4, 0.06, 0.6  # of a tall beat's height
_POINTS_OF_BEAT, _POINTS_OF_GAP = 17, 64
_BYTES_PER_POINT = 16


def find_gaps(lead: Floats, rate: float, peaks: Positions) -> Gaps | None:
    """A gap is a pause only if it is short, and the lead is live and quiet in it. All is in the caller's samples."""
    heights = _heights(lead, peaks - _QRS_SECONDS * rate, peaks + _QRS_SECONDS * rate, _POINTS_OF_BEAT)
    tall = np.quantile(heights, 0.9, method="higher")
    faint = heights <= _FAINT * tall  # in time, the detector lowers its threshold to a dead lead's ripple
    faint[faint] = _intervals_around(peaks[faint], peaks[~faint], len(lead)) >= _PAUSE_SECONDS * rate
    starts, ends = np.append(0, peaks + 1), np.append(peaks, len(lead))
    next_beats = np.flatnonzero(ends - starts >= _PAUSE_SECONDS * rate)
    if not len(next_beats) and not faint.any():
        return None
    starts, ends = starts[next_beats], ends[next_beats]
    between_waves = _heights(lead, starts + _T_WAVE_SECONDS * rate, ends - _P_WAVE_SECONDS * rate, _POINTS_OF_GAP)
    middles = (starts + ends) / 2
    is_flat = _heights(lead, middles - rate / 2, middles + rate / 2, _POINTS_OF_GAP) <= _FLAT * tall
    is_long = ends - starts > _LONGEST_PAUSE_SECONDS * rate
    return Gaps(next_beats, starts, ends, is_flat | is_long | (between_waves > _RESTLESS * tall), faint)


def _intervals_around(places: Positions, peaks: Positions, samples: int) -> Positions:
    return np.diff(peaks, prepend=0, append=samples)[np.searchsorted(peaks, places)]


def _heights(lead: Floats, starts: NDArray[Any], ends: NDArray[Any], points: int) -> NDArray[np.float64]:
    """The range of each stretch, judged by evenly spaced points."""
    reserve(_BYTES_PER_POINT * points * len(starts))
    values = lead.take(np.linspace(starts, ends, points).astype(np.int64), mode="clip")
    return np.asarray(values.max(axis=0).astype(np.float64) - values.min(axis=0))
