"""Cutting a signal into the model's windows."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from cnnserve.card import Floats, SignalInput
from cnnserve.inputs.prepared import LazyRows, Prepared, Spans
from cnnserve.inputs.signal.resampling import in_callers_samples, require_length, resample, stretch_between
from cnnserve.limits import Limits, require_within


def cut_windows(spec: SignalInput, values: Floats, rate: float | None, hop: int | None, limits: Limits) -> Prepared:
    samples, stretch = values.shape[1], stretch_between(rate, spec.sample_rate)
    if stretch == 1 and samples == spec.length and values.size <= limits.max_samples:
        return Prepared(values[np.newaxis], sample_rate=rate)
    require_length(samples, math.ceil((spec.length - 0.499) / stretch), rate)
    step = spec.hop if hop is None else max(1, round(hop * stretch))
    last = round(samples * stretch) - spec.length
    require_within(math.ceil(last / step) + 1, limits.max_windows, "windows", "hop or max_windows")
    values = resample(values, stretch, limits)
    if last == 0:
        return Prepared(values[np.newaxis], sample_rate=rate)
    starts = np.append(np.arange(0, last, step), last)  # the last window ends with the signal, so none of it is unseen
    windows = sliding_window_view(values, spec.length, axis=1).transpose(1, 0, 2)
    spans = Spans(
        in_callers_samples(starts, stretch, samples),
        in_callers_samples(starts + spec.length, stretch, samples),
        samples,
    )
    spans.ends[-1] = samples
    return Prepared(LazyRows(len(starts), lambda rows: windows[starts[rows]]), spans, rate, whole=values)
