"""Large WebP stills through the libwebp that Pillow comes with.

Pillow's reader holds the interpreter lock throughout, for a second at 100 megapixels, and makes four copies.
"""

import ctypes
from collections.abc import Callable
from functools import cache

import numpy as np
from PIL import Image

_LEAST_PIXELS = 2**20
_ANIMATION_FLAG = 2


def can_decode(data: bytes, opened: Image.Image) -> bool:
    is_still = not (data[12:16] == b"VP8X" and data[20] & _ANIMATION_FLAG)
    return is_still and opened.width * opened.height >= _LEAST_PIXELS and _decoder() is not None


def decode(data: bytes, opened: Image.Image) -> Image.Image:
    pixels, decoder = np.empty((opened.height, opened.width, 4), np.uint8), _decoder()
    if not (decoder and decoder(data, len(data), pixels.ctypes.data, pixels.nbytes, pixels.strides[0])):
        raise ValueError("its pixels cannot be decoded")
    mode = "RGBA" if opened.mode == "RGBA" else "RGBX"
    return Image.frombuffer(mode, opened.size, pixels, "raw", mode, 0, 1)


@cache
def _decoder() -> Callable[..., int | None] | None:
    """None where the library is linked in without its names, as on Windows."""
    from PIL import _webp

    decoder = getattr(ctypes.CDLL(_webp.__file__), "WebPDecodeRGBAInto", None)
    if decoder:
        decoder.argtypes = ctypes.c_char_p, ctypes.c_size_t, ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int
        decoder.restype = ctypes.c_void_p
    return decoder
