"""A single-lead ECG as one window a heartbeat, each set against the same person's usual beat and rhythm.

The channels are: the beat; its difference from the usual beat; and, held constant along the window, the measures
of its context that `_rhythm`, `_prematurity` and `_p_wave_likeness` give. None depends on the signal's unit, offset
or polarity.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from cnnserve.arrays import Floats
from cnnserve.card import BeatInput
from cnnserve.inputs.beats.moving import moving_mean, moving_quantile
from cnnserve.inputs.prepared import LazyRows, Positions

_Measure = NDArray[np.float64]  # one number for each beat

_STRETCH_OF_BEATS = 512  # the usual beat is found afresh for each, since posture changes it over a day
_NEAR_BEATS, _FAR_BEATS = 8, 150


def beat_rows(spec: BeatInput, lead: Floats, peaks: Positions) -> LazyRows:
    windows = sliding_window_view(np.pad(lead, (spec.before, spec.after), mode="edge"), spec.shape[1])
    stretches = np.array_split(np.arange(len(peaks)), max(1, round(len(peaks) / _STRETCH_OF_BEATS)))
    stretch_of = np.repeat(np.arange(len(stretches)), [len(each) for each in stretches])
    before, after = _intervals(peaks)
    examples = [_not_early(each, before) for each in stretches] if spec.context == "full" else stretches
    usual = np.stack([np.median(_levelled(windows[peaks[each]]), axis=0) for each in examples])
    polarity = 1 if usual.max(axis=1).sum() >= -usual.min(axis=1).sum() else -1
    sizes = np.ptp(usual, axis=1, keepdims=True)
    gains = 2 * polarity / np.maximum(sizes, sizes.max() / 100 + 1e-12)
    measures = _rhythm(before, after)
    if spec.context == "full":
        likeness = [_p_wave_likeness(spec, windows[peaks[each]], usual[index]) for index, each in enumerate(stretches)]
        lack_of_p_waves = 2 * (1 - moving_mean(np.concatenate(likeness), _NEAR_BEATS))  # as in atrial fibrillation
        measures += [*_prematurity(before), lack_of_p_waves]
    context = np.stack(measures, axis=1)

    def make(rows: slice) -> Floats:
        beats, own = _levelled(windows[peaks[rows]]), stretch_of[rows]
        made = np.empty((len(beats), *spec.shape), np.float32)
        made[:, 0], made[:, 1] = beats * gains[own], (beats - usual[own]) * gains[own]
        made[:, 2:] = context[rows, :, np.newaxis]
        return made.clip(-8, 8, out=made)

    return LazyRows(len(peaks), make)


def _levelled(beats: Floats) -> Floats:
    levelled: Floats = beats - np.sort(beats, axis=1)[:, beats.shape[1] // 2, np.newaxis]
    return levelled


def _intervals(peaks: Positions) -> tuple[_Measure, _Measure]:
    """Before and after each beat."""
    intervals = np.diff(peaks).clip(min=1).astype(np.float64)
    typical = np.median(intervals)
    intervals = intervals.clip(max=4 * typical)  # a lead falling off is no pause
    intervals = np.concatenate([[typical], intervals, [typical]])
    return intervals[:-1], intervals[1:]


def _not_early(beats: Positions, before: _Measure) -> Positions:
    """Where every other beat is ectopic, the median of them all would be like neither kind."""
    lateness = before[beats] - moving_mean(before[beats], _NEAR_BEATS)
    return beats[lateness >= min(0, lateness.max())]


def _rhythm(before: _Measure, after: _Measure) -> list[_Measure]:
    near, far = moving_mean(before, _NEAR_BEATS), moving_mean(before, _FAR_BEATS)
    unevenness = moving_mean(np.abs(np.log(after / before)).clip(max=0.2), 2 * _NEAR_BEATS)
    return [*3 * np.log([before / far, before / near, after / far]), 3 * (3 * unevenness)]


def _prematurity(before: _Measure) -> list[_Measure]:
    """Against the interval before it, and how much nearby intervals differ as a rule, a few early beats aside."""
    change = np.log(before / np.append(before[0], before[:-1]))
    next_change = np.append(change[1:], 0)
    irregularity = moving_quantile(np.abs(next_change), 2 * _NEAR_BEATS).clip(max=0.3)
    return [3 * change, 10 * irregularity.astype(np.float64)]


def _p_wave_likeness(spec: BeatInput, beats: Floats, usual: Floats) -> Floats:
    """Each beat's correlation with the usual one, where the P wave lies."""
    start, end = (spec.before - round(seconds * spec.sample_rate) for seconds in spec.p_wave_seconds)
    waves, usual_wave = (each[..., start:end] - each[..., start:end].mean(-1, keepdims=True) for each in (beats, usual))
    sizes = np.linalg.norm(waves, axis=1) * np.linalg.norm(usual_wave)
    return np.asarray((waves * usual_wave).sum(axis=1) / (sizes + 1e-12))
