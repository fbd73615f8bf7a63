"""MNIST digits redrawn as people really make them."""

import io

import numpy as np
from PIL import Image, ImageFilter
from scipy import ndimage


def encoded(image, format="PNG", **options):
    image = Image.fromarray(image) if isinstance(image, np.ndarray) else image
    image.save(file := io.BytesIO(), format, **options)
    return file.getvalue()


def enlarged(digit, side):
    return np.asarray(Image.fromarray(digit).resize((side, side), Image.Resampling.BICUBIC))


def _placed(digit, random, width=400, height=300):
    side = int(random.integers(70, 220))
    page = np.zeros((height, width), np.uint8)
    top, left = random.integers(height - side), random.integers(width - side)
    page[top : top + side, left : left + side] = enlarged(digit, side)
    return page


def thinned(digit):
    """The ridge of each stroke, about 3 pixels wide at 280."""
    depth = ndimage.gaussian_filter(ndimage.distance_transform_edt(enlarged(digit, 280) > 100), 1.5)
    return ((ndimage.laplace(depth) < -0.2) * 255).astype(np.uint8)


def _tinted(digit, random):
    ink = _placed(digit, random)[..., None] / 255
    paper, pen = random.uniform(190, 250, 3), random.uniform(0, 110, 3)
    light = np.linspace(1, random.uniform(0.7, 1), ink.shape[1])[None, :, None]
    photo = (paper * (1 - ink) + pen * ink) * light + random.normal(0, 3, ink.shape)
    return encoded(Image.fromarray(photo.clip(0, 255).astype(np.uint8)).filter(ImageFilter.SMOOTH), "JPEG", quality=70)


def _on_canvas(digit, shade):
    alpha = enlarged(digit, 280)
    return encoded(np.dstack([np.full_like(alpha, shade)] * 3 + [alpha]), compress_level=1)


ALTERATIONS = {
    "dark on light": lambda digit, random: encoded(255 - digit),
    "black on a transparent canvas": lambda digit, random: _on_canvas(digit, 0),
    "white on a transparent canvas": lambda digit, random: _on_canvas(digit, 255),
    "large": lambda digit, random: encoded(255 - enlarged(digit, 900), "BMP"),
    "off centre": lambda digit, random: encoded(255 - _placed(digit, random), compress_level=1),
    "thin pen": lambda digit, random: encoded(255 - thinned(digit), compress_level=1),
    "tinted JPEG": _tinted,
}
