"""For each value, a statistic of those up to `reach` places from it."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from cnnserve.arrays import Floats


def moving_mean(values: NDArray[Any], reach: int) -> NDArray[np.float64]:
    totals, places = np.concatenate([[0], np.cumsum(values, dtype=np.float64)]), np.arange(len(values))
    first, last = (places - reach).clip(min=0), (places + reach + 1).clip(max=len(values))
    means: NDArray[np.float64] = (totals[last] - totals[first]) / (last - first)
    return means


def moving_quantile(values: NDArray[Any], reach: int, share: float = 0.5) -> Floats:
    """The ends are mirrored."""
    neighbours = sliding_window_view(np.pad(values.astype(np.float32), reach, mode="reflect"), 2 * reach + 1)
    return np.sort(neighbours, axis=1)[:, round(share * 2 * reach)].copy()
