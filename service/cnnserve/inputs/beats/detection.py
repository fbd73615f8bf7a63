"""Finding the heartbeats in a single-lead ECG with SleepECG's detector."""

import sys

import numpy as np

from cnnserve.arrays import Floats
from cnnserve.effort import reserve
from cnnserve.inputs.prepared import Positions

_DETECTOR_SECONDS = 3600
_DETECTOR, _DETECTOR_IMPORT_BYTES = "sleepecg.heartbeats", 80 * 2**20
_BYTES_PER_SAMPLE = 64


def detect_beats(lead: Floats, rate: float) -> Positions:
    size, margin = int(_DETECTOR_SECONDS * rate), int(10 * rate)
    reserve(_BYTES_PER_SAMPLE * min(len(lead), size) + (0 if _DETECTOR in sys.modules else _DETECTOR_IMPORT_BYTES))
    from sleepecg.heartbeats import detect_heartbeats  # brings SciPy, which other models should not pay for

    found = [np.empty(0, np.int64)]
    for start in range(0, len(lead), size):  # an hour at a time bounds the detector's memory
        first = max(0, start - margin)
        piece = lead[first : start + size + margin].astype(np.float64)
        if np.count_nonzero(piece != piece[0]) > 2 * rate:  # the detector skips a flat start, then needs 2 s
            peaks = detect_heartbeats(piece, rate) + first
            found.append(peaks[(peaks >= start) & (peaks < start + size)])
    return np.concatenate(found)
