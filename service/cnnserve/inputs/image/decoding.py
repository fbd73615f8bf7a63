"""Image files to upright 8-bit pictures."""

import io
from importlib import import_module
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageFile

from cnnserve.effort import reserve
from cnnserve.errors import BadInputError, CnnserveError, TooLargeError, UnsupportedFormatError, first_line
from cnnserve.inputs.formats import format_of
from cnnserve.inputs.image import png, webp
from cnnserve.inputs.image.colour import Pixels, to_eight_bit, to_srgb
from cnnserve.inputs.image.jpeg import decode_jpeg
from cnnserve.inputs.image.sizes import decoding_bytes, picture_bytes, viewing_bytes
from cnnserve.inputs.signal.channels import Signal
from cnnserve.inputs.sources import SEND_TO_V2, Picture, Source, read_file, wrong_format
from cnnserve.limits import Limits, require_within

_WANTED = "this model takes images (PNG, JPEG, WebP, AVIF, HEIC, TIFF, BMP, GIF or PNM)"
# Image.open would need HEIC registered for the whole process, and its size guard refuses a large JPEG that we decode
# at an eighth. So each format's reader is called directly, and our own limit counts pixels as decoded.
_READERS = {
    "PNG": ("PIL.PngImagePlugin", "PngImageFile"),
    "JPEG": ("PIL.JpegImagePlugin", "JpegImageFile"),
    "WEBP": ("PIL.WebPImagePlugin", "WebPImageFile"),
    "AVIF": ("PIL.AvifImagePlugin", "AvifImageFile"),
    "HEIF": ("pillow_heif", "HeifImageFile"),
    "TIFF": ("PIL.TiffImagePlugin", "TiffImageFile"),
    "GIF": ("PIL.GifImagePlugin", "GifImageFile"),
    "BMP": ("PIL.BmpImagePlugin", "BmpImageFile"),
    "PPM": ("PIL.PpmImagePlugin", "PpmImageFile"),
}
# By EXIF orientation. ImageOps.exif_transpose writes all the metadata out again, and fails on malformed parts.
_TURNS: dict[object, Image.Transpose] = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def load_image(source: Source, least_side: int, limits: Limits) -> Picture | Pixels:
    """The first frame. It may come reduced, but its shorter side not below `least_side`."""
    if not isinstance(source, bytes):
        if isinstance(source, Path):
            return load_image(read_file(source), least_side, limits)
        # A JSON list of numbers gives floats.
        if isinstance(source, Signal) or (isinstance(source, np.ndarray) and source.dtype != np.uint8):
            raise UnsupportedFormatError(f"{_WANTED}, but it was sent a signal or a list of pixels", SEND_TO_V2)
        return source
    found = format_of(source)
    if found not in _READERS:
        raise wrong_format(source, found, _WANTED)
    try:
        return _decode(source, found, least_side, limits)
    except CnnserveError:
        raise
    except Exception as error:  # decoders report damage through a dozen unrelated types
        raise _unreadable(found, error) from error


def from_callers_image(image: Image.Image, limits: Limits) -> Picture:
    """As its file would be read. The caller's own is left as it is."""
    require_within(image.width * image.height, limits.max_pixels, "pixels", "max_pixels")
    if not (image.width and image.height):
        raise BadInputError("the image has no pixels")
    try:
        image.load()
        return _as_seen(image, image, borrowed=True)
    except CnnserveError:
        raise
    except Exception as error:
        raise _unreadable(image.format or "image", error) from error


def _unreadable(found: str, error: Exception) -> CnnserveError:
    if isinstance(error, Image.DecompressionBombError):  # some readers hold to the process's own guard
        return TooLargeError(first_line(error))
    return BadInputError(f"this {found} file is truncated or corrupt: {first_line(error)}")


def _decode(data: bytes, found: str, least_side: int, limits: Limits) -> Picture | Pixels:
    if found == "PNG" and (pixels := png.plain_pixels(data, limits.max_pixels)) is not None:
        return pixels
    if found != "JPEG":
        reserve(len(data) * (2 if found in ("WEBP", "AVIF", "HEIF") else 1))  # readers copy the file
    opened = _open(data, found)
    if found == "JPEG":
        return _as_seen(decode_jpeg(data, opened, least_side, limits.max_pixels), opened)
    require_within(opened.width * opened.height, limits.max_pixels, "pixels", "max_pixels")
    if found == "WEBP" and webp.can_decode(data, opened):
        reserve(picture_bytes(opened.size) + viewing_bytes(opened, opened.size))
        return _as_seen(webp.decode(data, opened), opened)
    reserve(decoding_bytes(opened, found))
    opened.load()
    if found == "PNG" and opened.mode in ("L", "RGB") and "transparency" in opened.info:
        opened.info["transparency"] = png.transparent_key(data, opened.info["transparency"])
    return _as_seen(opened, opened)


def _open(data: bytes, found: str) -> ImageFile.ImageFile:
    module, reader = _READERS[found]
    try:
        opened: ImageFile.ImageFile = getattr(import_module(module), reader)(io.BytesIO(data))
    except SyntaxError as error:  # how Pillow's readers reject a file
        raise ValueError("its header cannot be read") from error
    return opened


def _as_seen(image: Image.Image, opened: Image.Image, borrowed: bool = False) -> Picture:
    """`image` has the pixels, and `opened` the file's metadata."""
    orientation, profile = _orientation(opened), opened.info.get("icc_profile")
    if image.mode == "CMYK":
        image, profile = to_srgb(image, profile), None
    image = to_eight_bit(image)
    if orientation in _TURNS:
        reserve(picture_bytes((image.height, image.width), image.mode))
        image = image.transpose(_TURNS[orientation])
    elif borrowed and image is opened:
        image = image.copy()
    return Picture(image, profile if isinstance(profile, bytes) else None)


def _orientation(opened: Image.Image) -> object:
    """Asked after loading: the TIFF and HEIF decoders turn the picture themselves and clear the tag."""
    try:
        return opened.getexif().get(ExifTags.Base.Orientation, 1)
    except SyntaxError, ValueError, TypeError:  # unreadable metadata leaves the picture whole
        return 1
