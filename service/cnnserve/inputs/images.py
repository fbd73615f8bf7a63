"""Image files to upright 8-bit pictures."""

import io
import warnings
from dataclasses import dataclass

import numpy as np
import pillow_heif
from numpy.typing import NDArray
from PIL import ExifTags, Image, UnidentifiedImageError

from cnnserve.errors import BadInputError, CnnserveError, first_line
from cnnserve.inputs import png
from cnnserve.inputs.colour import to_eight_bit, to_srgb
from cnnserve.inputs.jpeg import decode_jpeg
from cnnserve.limits import require_within

pillow_heif.register_heif_opener(thumbnails=False, depth_images=False, aux_images=False)
Image.MAX_IMAGE_PIXELS = None  # our own limit counts pixels as decoded
warnings.filterwarnings("ignore", module=r"PIL\.")  # remarks on callers' metadata have no place in the log

_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

Pixels = NDArray[np.uint8]


@dataclass(frozen=True, slots=True)
class Picture:
    image: Image.Image  # L, LA, RGB or RGBA
    profile: bytes | None = None  # applied after resizing, where it costs far less


def decode_image(data: bytes, kind: str, least_side: int, most_pixels: int) -> Picture | Pixels:
    """The first frame. It may come reduced, but its shorter side not below `least_side`."""
    try:
        if kind == "PNG" and (pixels := png.plain_pixels(data, most_pixels)) is not None:
            return pixels
        return _decode(data, kind, least_side, most_pixels)
    except CnnserveError:
        raise
    except UnidentifiedImageError as error:
        raise BadInputError(f"this {kind} file is truncated or corrupt: its header cannot be read") from error
    except Exception as error:  # decoders report damage through a dozen unrelated types
        raise BadInputError(f"this {kind} file is truncated or corrupt: {first_line(error)}") from error


def _decode(data: bytes, kind: str, least_side: int, most_pixels: int) -> Picture:
    opened = Image.open(io.BytesIO(data), formats=[kind])
    if kind == "JPEG":
        image = decode_jpeg(data, opened, least_side, most_pixels)
    else:
        require_within(opened.width * opened.height, most_pixels, "pixels", "max_pixels")
        opened.load()
        image = opened
    if kind == "PNG" and image.mode in ("L", "RGB") and "transparency" in image.info:
        image.info["transparency"] = png.transparent_key(data, image.info["transparency"])
    profile = opened.info.get("icc_profile")
    if image.mode == "CMYK":
        image, profile = to_srgb(image, profile), None
    image = to_eight_bit(image)
    turn = _turn(opened)
    return Picture(image if turn is None else image.transpose(turn), profile if isinstance(profile, bytes) else None)


def _turn(opened: Image.Image) -> Image.Transpose | None:
    """Asked after loading: the TIFF and HEIF decoders turn the picture themselves and clear the tag."""
    try:
        return _TURNS.get(opened.getexif().get(ExifTags.Base.Orientation, 1))
    except (SyntaxError, ValueError, TypeError):  # unreadable metadata leaves the picture whole
        return None
