"""Pictures to the model's size and channels."""

import numpy as np
import pic_scale
from PIL import Image

from cnnserve.card import ImageInput
from cnnserve.effort import reserve
from cnnserve.inputs.image.colour import Pixels, on_background, to_srgb
from cnnserve.inputs.image.decoded import DecodedImage
from cnnserve.inputs.image.ink import WORKING_SIDE, frame_ink
from cnnserve.inputs.sources import Picture

# pic-scale's bicubic and Lanczos filters are Pillow's, several times quicker. Its bilinear is another filter.
_QUICK_FILTERS = {"bicubic": pic_scale.Resampling.BICUBIC, "lanczos": pic_scale.Resampling.LANCZOS}
# Averaging blocks first is quicker and, down to this many times the target's size, changes next to nothing.
_REDUCING_GAP = 4


def least_side(spec: ImageInput) -> int:
    """The shorter side that a decoded picture needs for framing to lose nothing."""
    return WORKING_SIDE if spec.framing == "ink" else int(max(spec.height, spec.width) / spec.crop_share)


def frame(spec: ImageInput, decoded: Picture | Pixels) -> Pixels:
    """Channels first."""
    if not isinstance(decoded, Picture):
        if decoded.shape == spec.framed_shape:
            return _channels_first(decoded)
        if spec.framing == "ink" and decoded.ndim == 2:
            return frame_ink(decoded, spec)[np.newaxis]
        decoded = Picture(DecodedImage(decoded))
    if spec.framing == "ink":
        return frame_ink(decoded.image, spec)[np.newaxis]
    image = on_background(decoded.image, spec.background)
    image = _crop(image, spec) if spec.framing == "crop" else _resize(image, _whole_size(image, spec), spec)
    image, mode = to_srgb(image, decoded.profile), "L" if spec.channels == 1 else "RGB"
    pixels = _channels_first(np.asarray(image if image.mode == mode else image.convert(mode)))
    return pixels if pixels.shape == spec.shape else _padded(pixels, spec)


def _whole_size(image: Image.Image, spec: ImageInput) -> tuple[int, int]:
    if spec.framing == "stretch":
        return spec.width, spec.height
    scale = min(spec.width / image.width, spec.height / image.height)
    return max(1, round(image.width * scale)), max(1, round(image.height * scale))


def _padded(pixels: Pixels, spec: ImageInput) -> Pixels:
    """In the middle of the colour that the network sees as zero."""
    padded = np.empty(spec.shape, np.uint8)
    padded.T[:] = np.rint(255 * np.clip(spec.mean, 0, 1))
    _, height, width = pixels.shape
    top, left = (spec.height - height) // 2, (spec.width - width) // 2
    padded[:, top : top + height, left : left + width] = pixels
    return padded


def _channels_first(pixels: Pixels) -> Pixels:
    return pixels[np.newaxis] if pixels.ndim == 2 else pixels.transpose(2, 0, 1)


def _crop(image: Image.Image, spec: ImageInput) -> Image.Image:
    """Resizes to cover the target, then takes the centre, rounding as torchvision and timm do."""
    cover_width, cover_height = int(spec.width / spec.crop_share), int(spec.height / spec.crop_share)
    if image.width * cover_height > image.height * cover_width:
        width, height = cover_height * image.width // image.height, cover_height
    else:
        width, height = cover_width, cover_width * image.height // image.width
    if width * height > 8 * cover_width * cover_height:  # a long strip would be enlarged only to be thrown away
        kept_width = max(1, round(image.width * cover_width / width))
        kept_height = max(1, round(image.height * cover_height / height))
        image, width, height = _centre(image, kept_width, kept_height), cover_width, cover_height
    return _centre(_resize(image, (width, height), spec), spec.width, spec.height)


def _centre(image: Image.Image, width: int, height: int) -> Image.Image:
    left, top = round((image.width - width) / 2), round((image.height - height) / 2)
    return image.crop((left, top, left + width, top + height))


def _resize(image: Image.Image, size: tuple[int, int], spec: ImageInput) -> Image.Image:
    if image.size == size:
        return image
    shrink = min(image.width / size[0], image.height / size[1])
    if spec.interpolation in _QUICK_FILTERS and 1 < shrink < 2 * _REDUCING_GAP:
        reserve(12 * image.width * image.height)  # it works on copies
        resized: Image.Image = pic_scale.resize(image, size, _QUICK_FILTERS[spec.interpolation])
        return resized
    return image.resize(size, Image.Resampling[spec.interpolation.upper()], reducing_gap=_REDUCING_GAP)
