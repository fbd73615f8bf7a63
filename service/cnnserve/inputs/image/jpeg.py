"""JPEG through libjpeg-turbo, at reduced size where that loses nothing, and strict about damage."""

import re

import simplejpeg
from PIL import Image, ImageFile

from cnnserve.effort import reserve
from cnnserve.inputs.image.decoded import DecodedImage
from cnnserve.inputs.image.progressive import without_detail
from cnnserve.inputs.image.sizes import picture_bytes, viewing_bytes
from cnnserve.limits import require_within

# Decoding at reduced size filters less well than the resize after it, which is left this much room.
_HEADROOM = 1.5
_DAMAGE = re.compile(r"premature end|bad (huffman|arithmetic)|instead of RST|inconsistent progression", re.I)
_LEFT_OVER = re.compile(r"(\d+) extraneous bytes before marker 0xd[0-79]")


def decode_jpeg(data: bytes, opened: Image.Image, least_side: int, most_pixels: int) -> Image.Image:
    reduction = next((each for each in (8, 4, 2) if min(opened.size) / each >= least_side * _HEADROOM), 1)
    width, height = (-(-side // reduction) for side in opened.size)
    # A progressive file holds all its coefficients in memory, however small the picture made from them.
    held = opened.width * opened.height if opened.info.get("progressive") else width * height
    require_within(held, most_pixels, "pixels", "max_pixels")
    coefficients = 2 * len(opened.getbands()) * opened.width * opened.height if _has_several_scans(data, opened) else 0
    reserve(coefficients + picture_bytes((width, height), opened.mode) + viewing_bytes(opened, (width, height)))
    if reduction == 8 and opened.info.get("progressive"):
        reserve(len(data))
        data = without_detail(data)
    grey = opened.mode == "L"
    try:
        space = "GRAY" if grey else "CMYK" if opened.mode == "CMYK" else "RGB"
        pixels = simplejpeg.decode_jpeg(data, space, min_height=height, min_width=width)
        if space != "CMYK":
            return DecodedImage(pixels[..., 0] if grey else pixels)
    except ValueError as error:
        if _is_damage(str(error), data):
            raise
    # Pillow knows Adobe's inverted CMYK, and reads the harmless oddities that some cameras write.
    opened.draft(None, (opened.width // reduction, opened.height // reduction))
    opened.load()
    return opened


def _has_several_scans(data: bytes, opened: Image.Image) -> bool:
    """A baseline file may also give each channel a scan of its own. Pillow stops reading after the first's header."""
    end = opened.fp.tell() if isinstance(opened, ImageFile.ImageFile) and opened.fp else 0
    channels_in_first = (end - data.rfind(b"\xff\xda", 0, end) - 8) // 2
    return bool(opened.info.get("progressive")) or channels_in_first < len(opened.getbands())


def _is_damage(complaint: str, data: bytes) -> bool:
    """Pillow would paint the rest grey. Data left over means that the decoder lost its place, unless it is padding."""
    if left_over := _LEFT_OVER.search(complaint):
        return int(left_over[1]) > 8 and not data.endswith(bytes(8) + b"\xff\xd9")
    return bool(_DAMAGE.search(complaint))
