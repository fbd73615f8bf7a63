"""The memory that decoding a picture takes, from its header."""

from PIL import Image

_BITS_PER_SAMPLE, _SAMPLES_PER_PIXEL, _ROWS_PER_STRIP, _TILE_WIDTH, _TILE_LENGTH = 258, 277, 278, 322, 323
_ORIENTATION = 274
# Bytes for each pixel that a codec holds beside Pillow's picture: measured, with room for more than 8 bits.
_CODEC_BYTES = {"WEBP": 12, "AVIF": 16, "HEIF": 16, "GIF": 1, "BMP": 2, "PPM": 8}
_ROW_BUFFER_BYTES = 24  # for each pixel of the width, which matters in a picture of one long row


def picture_bytes(size: tuple[int, int], mode: str = "RGB") -> int:
    """Pillow pads three channels to four, and keeps a pointer to each row."""
    depth = 1 if mode in ("1", "L", "P") else 2 if mode.startswith("I;16") else 4
    return (size[0] * depth + 8) * size[1]


def decoding_bytes(opened: Image.Image, found: str) -> int:
    codec = _tiff_bytes(opened) if found == "TIFF" else _CODEC_BYTES.get(found, 0) * opened.width * opened.height
    return codec + _ROW_BUFFER_BYTES * opened.width + viewing_bytes(opened, opened.size)


def viewing_bytes(opened: Image.Image, size: tuple[int, int]) -> int:
    """The decoded picture, its 8-bit form, and that on its background and in grey. Turning it is counted apart."""
    decoded, full, grey = picture_bytes(size, opened.mode), picture_bytes(size), picture_bytes(size, "L")
    if opened.mode.startswith(("I", "F")):
        converting = 2 * decoded + grey
    else:
        is_final = opened.mode in ("LA", "RGBA") or (opened.mode in ("L", "RGB") and not opened.has_transparency_data)
        converting = 0 if is_final else grey if opened.mode == "1" else full
    flattening = full if opened.has_transparency_data else 0
    return decoded + converting + flattening + grey


def _tiff_bytes(opened: Image.Image) -> int:
    """One strip or tile as stored, and a copy if Pillow turns the picture."""
    tags = getattr(opened, "tag_v2", {})
    depth = max(4, max(tags.get(_BITS_PER_SAMPLE, (8,))) * tags.get(_SAMPLES_PER_PIXEL, 1) // 8)
    strip = min(tags.get(_ROWS_PER_STRIP, 2**32) * max(opened.size), opened.width * opened.height)
    tile = tags.get(_TILE_WIDTH, 0) * tags.get(_TILE_LENGTH, 0)
    turning = picture_bytes(opened.size, opened.mode) if tags.get(_ORIENTATION, 1) != 1 else 0
    return int(depth * (tile or strip) + turning)
