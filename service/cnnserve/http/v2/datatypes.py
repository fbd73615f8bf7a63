"""The protocol's names for element types."""

import struct
from typing import Any

import numpy as np

DATATYPES: dict[str, np.dtype[Any]] = {
    "BOOL": np.dtype(bool),
    **{f"FP{bits}": np.dtype(f"<f{bits // 8}") for bits in (16, 32, 64)},
    **{f"INT{bits}": np.dtype(f"<i{bits // 8}") for bits in (8, 16, 32, 64)},
    **{f"UINT{bits}": np.dtype(f"<u{bits // 8}") for bits in (8, 16, 32, 64)},
}
DATATYPE_OF = {dtype: name for name, dtype in DATATYPES.items()}
HEADER_LENGTH = b"inference-header-content-length"  # of the JSON that comes before binary tensors
ELEMENT_LENGTH = struct.Struct("<I")  # leads each element of a binary BYTES tensor
