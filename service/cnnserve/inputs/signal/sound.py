"""Finding a sound amid quiet."""

import numpy as np

from cnnserve.arrays import Floats
from cnnserve.effort import reserve

_QUIET_QUANTILE = 0.1
_STANDS_OUT, _ABOVE_QUIET = 10, 2  # times the power of the quiet frames
_LEFT_OUT = 0.005  # of the sound's energy, at each end


def sound_in(values: Floats, frame: int) -> tuple[int, int] | None:
    """Its first and last sample, to within a frame. None if nothing stands out, as in a hum."""
    count = values.shape[1] // frame
    if count < 2:
        return None
    reserve(2 * values.nbytes)
    power = values[:, : count * frame].reshape(len(values), count, frame).var(axis=2, dtype=np.float64).sum(axis=0)
    quiet = np.sort(power)[int(_QUIET_QUANTILE * count)]
    if power.max() <= _STANDS_OUT * quiet:
        return None
    energy = np.cumsum((power - _ABOVE_QUIET * quiet).clip(min=0))
    first, last = np.searchsorted(energy, [_LEFT_OUT * energy[-1], (1 - _LEFT_OUT) * energy[-1]]).tolist()
    return first * frame, (last + 1) * frame
