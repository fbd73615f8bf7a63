"""NPY files."""

import io
import math
from typing import Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from cnnserve.errors import BadInputError, first_line
from cnnserve.limits import require_within


def read_npy(data: bytes, most_values: int) -> NDArray[Any]:
    """A view of the bytes, with no copy and no pickle. It may be a structured array."""
    stream = io.BytesIO(data)
    try:
        read_header = npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
        shape, column_major, dtype = read_header(stream)
    except Exception as error:  # the header is a Python literal, whose parser raises many types
        raise BadInputError(f"this NPY file is truncated or corrupt: {first_line(error)}") from error
    if dtype.kind not in "biuf" and not (dtype.names and not dtype.hasobject):
        raise BadInputError(f"this NPY file holds {str(dtype)[:60]} values: save real numbers (pickles are not loaded)")
    values_each = sum(math.prod(dtype[name].shape) for name in dtype.names) if dtype.names else 1
    require_within(min(math.prod(shape) * values_each, 10**30), most_values, "samples", "max_samples")
    try:
        values = np.frombuffer(data, dtype, math.prod(shape), stream.tell())
        return values.reshape(shape, order="F" if column_major else "C")
    except (ValueError, OverflowError) as error:
        raise BadInputError(f"this NPY file is truncated: it is too short for its shape {shape}") from error
