"""MNIST digits redrawn as people really make them."""

import io

import numpy as np
from PIL import Image, ImageDraw, ImageFilter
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


def _arc(x, y, across, down, start, end):
    angles = np.radians(np.linspace(start, end, 12))
    return list(zip(x + across * np.cos(angles), y + down * np.sin(angles), strict=True))


_STROKES = [
    [_arc(0.5, 0.5, 0.3, 0.5, -90, 270)],
    [[(0.55, 0), (0.5, 0.5), (0.45, 1)]],
    [[*_arc(0.5, 0.27, 0.3, 0.27, 190, 390), (0.15, 1), (0.85, 1)]],
    [_arc(0.45, 0.24, 0.3, 0.24, 210, 450) + _arc(0.45, 0.74, 0.34, 0.26, 270, 510)],
    [[(0.3, 0), (0.15, 0.6), (0.85, 0.6)], [(0.7, 0.05), (0.65, 1)]],
    [[(0.8, 0), (0.28, 0), (0.24, 0.45), *_arc(0.45, 0.7, 0.33, 0.3, 240, 510)]],
    [_arc(0.75, 0.7, 0.55, 0.7, 265, 180) + _arc(0.5, 0.74, 0.3, 0.26, 180, -170)],
    [[(0.15, 0), (0.8, 0), (0.4, 1)]],
    [_arc(0.5, 0.23, 0.25, 0.23, 90, 450), _arc(0.5, 0.73, 0.3, 0.27, -90, 270)],
    [[*_arc(0.48, 0.25, 0.28, 0.25, 0, 360), (0.68, 1)]],
]


def drawn(digit, random):
    """As a mouse draws on the playground's pad: of any size and slant, and a little shaky."""
    pad, height = Image.new("L", (280, 280), 255), random.uniform(130, 220)
    shaping = height * np.array([[random.uniform(0.75, 1.1), 0], [random.uniform(-0.25, 0.1), 1]])
    for stroke in _STROKES[digit]:
        points = (np.array(stroke) - 0.5) @ shaping + 140 + random.normal(0, 2, (len(stroke), 2))
        ImageDraw.Draw(pad).line([tuple(point) for point in points], 0, 18, joint="curve")
    return np.asarray(pad)
