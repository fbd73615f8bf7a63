"""Bit depths, palettes, transparency and colour profiles."""

import io
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageCms

from cnnserve.errors import BadInputError

Pixels = NDArray[np.uint8]

_BITS_PER_SAMPLE, _PHOTOMETRIC = 258, 262
_SRGB = ImageCms.createProfile("sRGB")
_PROBE = np.stack(np.meshgrid(*[np.arange(0, 256, 51, dtype=np.uint8)] * 3), axis=-1).reshape(1, -1, 3)


def to_eight_bit(image: Image.Image) -> Image.Image:
    """In mode L, LA, RGB or RGBA."""
    if image.mode.startswith(("I", "F")):
        return _scaled_grey(image)
    if image.mode == "LAB":
        return ImageCms.buildTransform(ImageCms.createProfile("LAB"), _SRGB, "LAB", "RGB").apply(image)
    mode = "L" if image.mode in ("1", "L", "LA") else "RGB"
    mode += "A" if image.has_transparency_data else ""
    return image if image.mode == mode else image.convert(mode)


def to_levels(values: NDArray[Any], white: int | None = None) -> Pixels:
    """Scales 0..white to 8 bits. Without `white`, as for floats, values run to 1 or else to 255."""
    lowest, highest = values.min(), values.max()
    white = white or (1 if highest <= 1 else 255)
    if not 0 <= lowest <= highest <= white:
        raise BadInputError(
            f"its pixels run from {lowest} to {highest}, so black and white are unknown: use 8 or 16 bits"
        )
    levels = np.empty(values.shape, np.uint8)
    for top in range(0, len(values), 256):  # in strips, to keep the floats small
        levels[top : top + 256] = values[top : top + 256] * np.float32(255 / white) + 0.5
    return levels


def _scaled_grey(image: Image.Image) -> Image.Image:
    """Pillow's own conversion clips deep grey to white."""
    values, tags = np.asarray(image), getattr(image, "tag_v2", {})
    if image.mode == "F":
        grey = to_levels(values)
    else:
        grey = to_levels(values, white=4095 if tags.get(_BITS_PER_SAMPLE) == (12,) else 65535)
    white_is_zero = tags.get(_PHOTOMETRIC) == 0
    scaled = Image.fromarray(255 - grey if white_is_zero else grey)
    if "transparency" in image.info:
        scaled.putalpha(Image.fromarray(values != image.info["transparency"]))
    return scaled


def on_background(image: Image.Image, background: int) -> Image.Image:
    """In mode L or RGB."""
    if not image.mode.endswith("A"):
        return image
    mode = image.mode[:-1]
    flat = Image.new(mode, image.size, (background,) * len(mode))
    flat.paste(image, mask=image)
    return flat


def to_srgb(image: Image.Image, profile: bytes | None) -> Image.Image:
    if not profile:
        return image
    small = len(profile) < 2**16  # printers' profiles run to megabytes, too large to keep around
    transform = _remembered_transform(profile, image.mode) if small else _transform(profile, image.mode)
    return transform.apply(image) if transform else image


def _transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """None if the profile is sRGB already, or is unusable, in which case viewers ignore it too."""
    try:
        transform = ImageCms.buildTransform(io.BytesIO(profile), _SRGB, mode, "RGB", flags=ImageCms.Flags.NOCACHE)
    except ImageCms.PyCMSError:
        return None
    if mode == "RGB" and np.abs(np.asarray(transform.apply(Image.fromarray(_PROBE)), int) - _PROBE).max() <= 1:
        return None
    return transform


_remembered_transform = lru_cache(maxsize=32)(_transform)
