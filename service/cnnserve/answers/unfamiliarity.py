"""Whether an input is unlike what the model learned from, by the distances that its graph gives."""

import numpy as np
from numpy.typing import NDArray

from cnnserve.arrays import Floats
from cnnserve.card import Detector

_MOST_WEIGHT = 1.5  # of one window in its signal's mean, in limits: a short burst must not condemn a long recording


def unfamiliar_rows(detector: Detector, distances: Floats) -> NDArray[np.bool_]:
    within: NDArray[np.bool_] = np.logical_and.reduce(distances <= detector.row_limits, axis=1)  # NaN is not
    return ~within


def mean_distances(row_limits: list[float], distances: Floats, first_rows: NDArray[np.int64]) -> NDArray[np.float64]:
    counts = np.diff(first_rows, append=len(distances))
    bounded = np.fmin(distances, _MOST_WEIGHT * np.array(row_limits))
    return np.asarray(np.add.reduceat(bounded, first_rows) / counts[:, np.newaxis])


def unfamiliar_inputs(detector: Detector, distances: Floats, first_rows: NDArray[np.int64]) -> NDArray[np.bool_]:
    """Each input has the rows from its first to the next one's.

    Most of them may be unfamiliar. Or each may be only a little odd, as noise is like the pauses of speech,
    and yet no real recording is so throughout.
    """
    counts = np.diff(first_rows, append=len(distances))
    mostly = 2 * np.add.reduceat(unfamiliar_rows(detector, distances), first_rows, dtype=np.int64) > counts
    # The mean of fewer windows than usual varies more, so its limits move towards those of a single one.
    usual = detector.usual_rows**-0.5
    shortness = ((counts**-0.5 - usual) / max(1 - usual, 1e-9)).clip(0, 1)[:, np.newaxis]
    limits = shortness * detector.row_limits + (1 - shortness) * detector.mean_limits
    throughout = (mean_distances(detector.row_limits, distances, first_rows) > limits).any(axis=1)
    return np.asarray(mostly | throughout)
