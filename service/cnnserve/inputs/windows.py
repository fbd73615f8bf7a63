"""Resampling a signal to the model's rate, and cutting it into windows."""

import math

import numpy as np
import soxr
from numpy.lib.stride_tricks import sliding_window_view

from cnnserve.card import Floats, SignalInput
from cnnserve.errors import BadInputError
from cnnserve.inputs.prepared import LazyRows, Positions, Prepared, Spans
from cnnserve.limits import Limits, require_within

_MOST_RATIO = 1000
_EDGE = 64  # samples, at the lower rate, that the resampler's filter reaches


def stretch_between(rate: float | None, model_rate: float | None) -> float:
    """Samples of the model's for each of the caller's."""
    if rate is None or model_rate is None or math.isclose(rate, model_rate, rel_tol=5e-4):
        return 1
    if not 1 / _MOST_RATIO <= model_rate / rate <= _MOST_RATIO:
        raise BadInputError(f"a rate of {rate:g} Hz is too far from the model's {model_rate:g} Hz: give it in hertz")
    return model_rate / rate


def require_length(samples: int, needed: int, rate: float | None) -> None:
    if samples < needed:
        duration = f" ({needed / rate:.3g} s at {rate:g} Hz)" if rate else ""
        raise BadInputError(
            f"the signal is too short: it has {samples} samples, and the model needs {needed}{duration}"
        )


def resample(values: Floats, stretch: float, limits: Limits) -> Floats:
    length = round(values.shape[1] * stretch)
    require_within(length * len(values), limits.max_samples, "samples at the model's rate", "max_samples")
    if stretch == 1:
        return values
    # The resampler takes the signal to be zero beyond its ends, which would make an offset ring there.
    reach = range(math.ceil(_EDGE / min(1, stretch)), math.ceil(_EDGE / min(1, stretch)) + 1000)
    pad = min(reach, key=lambda each: abs(each * stretch - round(each * stretch)) > 0.02)
    resampled: Floats = soxr.resample(np.pad(values, ((0, 0), (pad, pad)), mode="edge").T, 1, stretch).T
    return resampled[:, round(pad * stretch) :][:, :length]


def in_callers_samples(positions: Positions, stretch: float, samples: int) -> Positions:
    scaled: Positions = np.rint(positions / stretch).astype(np.int64).clip(0, samples)
    return scaled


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
