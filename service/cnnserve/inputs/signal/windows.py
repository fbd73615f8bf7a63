"""Cutting a signal into the model's windows."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from cnnserve.arrays import Floats
from cnnserve.card import SignalInput
from cnnserve.effort import reserve
from cnnserve.errors import BadInputError
from cnnserve.inputs.prepared import LazyRows, Prepared, Spans
from cnnserve.inputs.signal.resampling import in_callers_samples, require_length, resample, stretch_between
from cnnserve.inputs.signal.sound import sound_in
from cnnserve.limits import Limits, require_within

_UNSTATED_LEAST_SHARE = 1 / 8  # of the model's rate: telephone speech passes for a model of 48 kHz
_CLOCK_SLACK = 1.02
_FRAMES_IN_WINDOW, _LEAST_FRAME = 32, 16


def cut_windows(spec: SignalInput, values: Floats, rate: float | None, hop: int | None, limits: Limits) -> Prepared:
    samples, stretch = values.shape[1], stretch_between(rate, spec.sample_rate)
    used_rate = rate if spec.sample_rate else None
    if stretch == 1 and samples == spec.length and values.size <= limits.max_samples:
        return Prepared(values[np.newaxis], sample_rate=used_rate)
    _require_rate(spec, rate)
    require_length(samples, math.ceil(((spec.min_length or spec.length) - 0.499) / stretch), rate)
    step = spec.hop if hop is None else max(1, round(hop * stretch))
    last = round(samples * stretch) - spec.length
    require_within(math.ceil(last / step) + 1, limits.max_windows, "windows", "hop or max_windows")
    values = resample(values, stretch, limits)
    if last < 0:
        return Prepared(_padded(spec, values)[np.newaxis], sample_rate=used_rate)
    first, last = _starts_around_sound(spec, values) or (0, last)
    if first == last:
        return Prepared(values[np.newaxis, :, first : first + spec.length], sample_rate=used_rate)
    starts = np.append(np.arange(first, last, step), last)  # the last window ends with the signal, so none is unseen
    windows = sliding_window_view(values, spec.length, axis=1).transpose(1, 0, 2)
    spans = Spans(
        in_callers_samples(starts, stretch, samples),
        in_callers_samples(starts + spec.length, stretch, samples),
        samples,
        rate=rate,
        hop=step,
    )
    if last + spec.length == values.shape[1]:
        spans.ends[-1] = samples
    return Prepared(LazyRows(len(starts), lambda rows: windows[starts[rows]]), spans, used_rate, whole=values)


def _starts_around_sound(spec: SignalInput, values: Floats) -> tuple[int, int] | None:
    """Of the first and the last window. Windows of quiet would outvote a short sound."""
    sound = sound_in(values, max(_LEAST_FRAME, spec.length // _FRAMES_IN_WINDOW)) if spec.find_sound else None
    if sound is None:
        return None
    first, last = sound[0], sound[1] - spec.length
    if first >= last:
        first = last = min(max(0, (first + last) // 2), values.shape[1] - spec.length)
    return first, last


def _require_rate(spec: SignalInput, rate: float | None) -> None:
    """Resampling cannot bring back what lay above half the input's rate."""
    if rate and spec.sample_rate:
        least = spec.min_sample_rate or spec.sample_rate * _UNSTATED_LEAST_SHARE
        if rate * _CLOCK_SLACK < least:
            raise BadInputError(
                f"a rate of {rate:g} Hz is too low to hold what the model learned from at {spec.sample_rate:g} Hz: "
                f"record at {least:g} Hz or more, or give `sample_rate` if {rate:g} Hz is not the true rate"
            )


def _padded(spec: SignalInput, values: Floats) -> Floats:
    """In the middle of a window of the level that the network sees as zero."""
    reserve(4 * spec.channels * spec.length)
    window = np.empty(spec.shape, np.float32)
    window.T[:] = values.mean(axis=1, dtype=np.float64) if spec.standardise_each_window else spec.mean
    start = (spec.length - values.shape[1]) // 2
    window[:, start : start + values.shape[1]] = values
    return window
