"""Standardising by a card's mean and spread, as one multiplication and one addition."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from cnnserve.arrays import Floats
from cnnserve.card import ImageInput, SignalInput


class Scaling:
    def __init__(self, spec: ImageInput | SignalInput, full_scale: float = 1) -> None:
        """`full_scale` is the raw value that the card's figures call 1."""
        mean, std = np.array(spec.mean), np.array(spec.std)
        by_channel = (-1, *[1] * (len(spec.shape) - 1))
        shape = () if spec.channels == 1 else by_channel  # NumPy is quickest with a 0-d operand
        self._factor = (1 / std / full_scale).astype(np.float32).reshape(shape)
        self._offset = (-mean / std).astype(np.float32).reshape(shape)

    def apply(self, rows: NDArray[Any]) -> Floats:
        tensor = rows.astype(np.float32, order="C")
        tensor *= self._factor
        tensor += self._offset
        return tensor
