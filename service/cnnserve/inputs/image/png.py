"""What PNG needs beyond Pillow: checksums, which it skips, and a quicker decoder for plain files."""

import struct
import zlib

import numpy as np
import pyspng
from numpy.typing import NDArray

from cnnserve.effort import require_time_for, reserve

_START = struct.Struct(">8xI4sIIBB")  # the first chunk's length and name, then width, height, depth and colour type
_JOINT = struct.Struct(">II4s")  # a chunk's checksum, then the next one's length and name
_PLAIN_CHUNKS = frozenset({b"IDAT", b"IEND", b"pHYs", b"sRGB", b"gAMA", b"cHRM", b"tIME", b"bKGD", b"sBIT"})
_PLAIN_MODES = {0: "L", 2: "RGB", 6: "RGBA"}
# libspng holds the interpreter lock, so larger files are left to Pillow, which does not.
_MOST_PLAIN_PIXELS = 2**20
_MOST_INFLATION, _MOST_TEXT = 1032, 2**20  # zlib's highest ratio, and Pillow's limit for a chunk


def plain_pixels(data: bytes, most_pixels: int) -> NDArray[np.uint8] | None:
    """None unless the file has 8-bit pixels and nothing that changes their meaning. Raises if it is damaged."""
    try:
        length, name, width, height, depth, colour_type = _START.unpack_from(data)
        start, plain = 12, depth == 8 and colour_type in _PLAIN_MODES
        view, texts = memoryview(data), 0
        while name != b"IEND":
            end, critical = start + 4 + length, name < b"a"  # as in libpng, only capitalised chunks must be sound
            checksum, length, name = _JOINT.unpack_from(data, end)
            if critical and zlib.crc32(view[start:end]) != checksum:
                raise ValueError("a checksum is wrong")
            start = end + 8
            if name not in _PLAIN_CHUNKS:
                plain = False
                texts += min(length * _MOST_INFLATION, _MOST_TEXT) if name in (b"zTXt", b"iTXt") else 0
    except struct.error:
        raise ValueError("it ends early") from None
    if texts:  # Pillow inflates them all, and keeps them
        require_time_for(texts // _MOST_INFLATION)
        reserve(min(texts, 64 * _MOST_TEXT))
    if not plain or (pixels := width * height) > most_pixels or pixels > _MOST_PLAIN_PIXELS:
        return None
    reserve(16 * pixels)  # as an array, as Pillow's, and on its background
    decoded: NDArray[np.uint8] = pyspng.load(data, _PLAIN_MODES[colour_type])
    return decoded


def transparent_key(data: bytes, key: int | tuple[int, ...]) -> int | tuple[int, ...]:
    """A tRNS colour on the scale of Pillow's pixels, which are 8-bit whatever the file's depth."""
    depth = data[24]
    if isinstance(key, tuple):
        return tuple(value >> 8 for value in key) if depth == 16 else key
    return key * 255 // (2**depth - 1) if depth in (2, 4) and key < 2**depth else key
