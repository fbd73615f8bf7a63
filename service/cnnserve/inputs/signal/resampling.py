"""Bringing a signal to the model's rate, and places in it back to the caller's."""

import math

import numpy as np
import soxr

from cnnserve.arrays import Floats
from cnnserve.effort import reserve
from cnnserve.errors import BadInputError
from cnnserve.inputs.prepared import Positions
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
    pad = _padding(stretch)
    reserve(2 * values.nbytes + 8 * length * len(values))  # soxr may copy both its input and its output
    padded = np.pad(values, ((0, 0), (pad, pad)), mode="edge")
    resampled: Floats = soxr.resample(padded.T, 1, stretch).T
    start = round(pad * stretch)
    return resampled[:, start : start + length]


def _padding(stretch: float) -> int:
    """Enough for the filter and, if it can be, a whole number of samples at both rates, so that nothing shifts."""
    least = math.ceil(_EDGE / min(1, stretch))
    whole = (pad for pad in range(least, least + 1000) if abs(pad * stretch - round(pad * stretch)) <= 0.02)
    return next(whole, least)


def in_callers_samples(positions: Positions, stretch: float, samples: int) -> Positions:
    scaled: Positions = np.rint(positions / stretch).astype(np.int64).clip(0, samples)
    return scaled
