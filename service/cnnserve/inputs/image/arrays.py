"""A program's array as a picture's pixels."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from cnnserve.errors import BadInputError
from cnnserve.inputs.image.colour import Pixels, to_levels

_CHANNEL_COUNTS = (1, 3, 4)


def as_pixels(array: NDArray[Any]) -> Pixels:
    """A copy in 8 bits, with channels last. Grey has no channel axis."""
    if array.ndim == 3 and array.shape[2] not in _CHANNEL_COUNTS and array.shape[0] in _CHANNEL_COUNTS:
        array = array.transpose(1, 2, 0)
    if not array.size or not (array.ndim == 2 or (array.ndim == 3 and array.shape[2] in _CHANNEL_COUNTS)):
        raise BadInputError(
            f"an array of shape {array.shape} is not one picture, which has a height, a width and 1, 3 or 4 channels"
        )
    if array.shape[2:] == (1,):
        array = array[..., 0]
    if array.dtype == np.uint8:
        return array.copy()
    if array.dtype.kind in "iu":
        return to_levels(array, white=65535 if array.dtype == np.uint16 else 255)
    return to_levels(array)
