"""The framing of binary tensors."""

import struct

HEADER_LENGTH = b"inference-header-content-length"  # of the JSON that comes before binary tensors
ELEMENT_LENGTH = struct.Struct("<I")  # leads each element of a binary BYTES tensor
