"""A single-lead ECG as one window a heartbeat, each set against the same person's usual beat and rhythm.

The channels are: the beat; its difference from the usual beat; and, held constant along the window, the
logarithms of four ratios between intervals. None depends on the signal's unit, offset or polarity.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from cnnserve.card import BeatInput, Floats
from cnnserve.inputs.prepared import LazyRows, Positions

_STRETCH_OF_BEATS = 512  # the usual beat is found afresh for each, since posture changes it over a day
_NEAR_BEATS, _FAR_BEATS = 8, 150


def beat_rows(spec: BeatInput, lead: Floats, peaks: Positions) -> LazyRows:
    windows = sliding_window_view(np.pad(lead, (spec.before, spec.after), mode="edge"), spec.shape[1])
    stretches = np.array_split(peaks, max(1, round(len(peaks) / _STRETCH_OF_BEATS)))
    stretch_of = np.repeat(np.arange(len(stretches)), [len(each) for each in stretches])
    usual = np.stack([np.median(_levelled(windows[each]), axis=0) for each in stretches])
    polarity = 1 if usual.max(axis=1).sum() >= -usual.min(axis=1).sum() else -1
    sizes = np.ptp(usual, axis=1, keepdims=True)
    gains = 2 * polarity / np.maximum(sizes, sizes.max() / 100 + 1e-12)
    rhythm = _rhythm(peaks)

    def make(rows: slice) -> Floats:
        beats, own = _levelled(windows[peaks[rows]]), stretch_of[rows]
        made = np.empty((len(beats), *spec.shape), np.float32)
        made[:, 0], made[:, 1] = beats * gains[own], (beats - usual[own]) * gains[own]
        made[:, 2:] = rhythm[rows, :, np.newaxis]
        return made.clip(-8, 8, out=made)

    return LazyRows(len(peaks), make)


def _levelled(beats: Floats) -> Floats:
    levelled: Floats = beats - np.sort(beats, axis=1)[:, beats.shape[1] // 2, np.newaxis]
    return levelled


def _rhythm(peaks: Positions) -> NDArray[np.float64]:
    intervals = np.diff(peaks).clip(min=1).astype(np.float64)
    typical = np.median(intervals)
    intervals = intervals.clip(max=4 * typical)  # a lead falling off is no pause
    intervals = np.concatenate([[typical], intervals, [typical]])
    before, after = intervals[:-1], intervals[1:]
    near, far = _moving_mean(before, _NEAR_BEATS), _moving_mean(before, _FAR_BEATS)
    unevenness = _moving_mean(np.abs(np.log(after / before)).clip(max=0.2), 2 * _NEAR_BEATS)
    ratios = np.log([before / far, before / near, after / far])
    return 3 * np.stack([*ratios, 3 * unevenness], axis=1)


def _moving_mean(values: NDArray[np.float64], reach: int) -> NDArray[np.float64]:
    totals, places = np.concatenate([[0], np.cumsum(values)]), np.arange(len(values))
    first, last = (places - reach).clip(min=0), (places + reach + 1).clip(max=len(values))
    means: NDArray[np.float64] = (totals[last] - totals[first]) / (last - first)
    return means
