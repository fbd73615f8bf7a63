"""What PNG needs beyond Pillow: checksums, which it skips, and a quicker decoder for plain files."""

import struct
import zlib

import numpy as np
import pyspng
from numpy.typing import NDArray

_CHUNK_HEAD = struct.Struct(">I4s")
_IMAGE_HEAD = struct.Struct(">IIBB")
_PLAIN_CHUNKS = frozenset({b"IHDR", b"IDAT", b"IEND", b"pHYs", b"sRGB", b"gAMA", b"cHRM", b"tIME", b"bKGD", b"sBIT"})
_PLAIN_MODES = {(8, 0): "L", (8, 2): "RGB", (8, 6): "RGBA"}


def checked_chunks(data: bytes) -> set[bytes]:
    """The names of the file's chunks. Raises if it is cut short or its pixels fail their checksum."""
    names: set[bytes] = set()
    start = 8
    while b"IEND" not in names:
        if start + 12 > len(data):
            raise ValueError("it ends early")
        length, name = _CHUNK_HEAD.unpack_from(data, start)
        end = start + 8 + length
        # As in libpng, only critical chunks (capitalised) must be sound.
        if name < b"a" and zlib.crc32(data[start + 4 : end]).to_bytes(4) != data[end : end + 4]:
            raise ValueError("it ends early" if end + 4 > len(data) else "a checksum is wrong")
        names.add(name)
        start = end + 4
    return names


def plain_pixels(data: bytes, chunks: set[bytes], most_pixels: int) -> NDArray[np.uint8] | None:
    """None unless the file has 8-bit pixels and nothing that changes their meaning."""
    width, height, depth, colour_type = _IMAGE_HEAD.unpack_from(data, 16)
    mode = _PLAIN_MODES.get((depth, colour_type))
    if mode is None or width * height > most_pixels or not chunks <= _PLAIN_CHUNKS:
        return None
    pixels: NDArray[np.uint8] = pyspng.load(data, mode)
    return pixels


def transparent_key(data: bytes, key: int | tuple[int, ...]) -> int | tuple[int, ...]:
    """A tRNS colour on the scale of Pillow's pixels, which are 8-bit whatever the file's depth."""
    depth = data[24]
    if isinstance(key, tuple):
        return tuple(value >> 8 for value in key) if depth == 16 else key
    return key * 255 // (2**depth - 1) if depth in (2, 4) and key < 2**depth else key
