"""Frames one handwritten character as MNIST does: light on black, fitted to a box, centred by its mass."""

import math

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFilter

from cnnserve.arrays import Floats
from cnnserve.card import ImageInput
from cnnserve.effort import reserve
from cnnserve.inputs.image.colour import Pixels, on_background
from cnnserve.inputs.image.paper import marks_on_paper, middle

WORKING_SIDE = 400
_BOX_SHARE = 20 / 28
_LEAST_CONTRAST = 16  # grey levels
_LEAST_STROKE = 0.09  # of the character's size: about two pixels in the box


def frame_ink(image: Image.Image | Pixels, spec: ImageInput) -> Pixels:
    """Pixels must be grey. All zeros if there is no ink."""
    ink = _find_ink(_grey(image, spec.background))
    if ink is None and isinstance(image, Image.Image) and image.mode.endswith("A"):
        ink = _find_ink(_grey(image, 255 - spec.background))  # strokes in the background's own shade
    if ink is None:
        return np.zeros((spec.height, spec.width), np.uint8)
    strong = ink > 0.3
    rows = _extent(strong.sum(axis=1))
    columns = _extent(strong[rows].sum(axis=0))
    return _centred(_bold(ink[rows, columns]), spec)


def _grey(image: Image.Image | Pixels, background: int) -> Pixels:
    if isinstance(image, np.ndarray):
        if max(image.shape) <= 2 * WORKING_SIDE:
            return image
        image = Image.fromarray(image)
    grey = on_background(image, background).convert("L")
    return np.asarray(grey.reduce(math.ceil(max(image.size) / (2 * WORKING_SIDE))))


def _find_ink(grey: Pixels) -> Floats | None:
    """0 for paper and 1 for full ink, whichever of the two is darker."""
    reserve(24 * grey.size)
    marks, grain = marks_on_paper(grey)
    if (strongest := float(marks.max())) < max(_LEAST_CONTRAST, 6 * grain):
        return None
    full = middle(marks[marks > strongest / 2])
    floor = min(3 * grain, full / 2)
    ink: Floats = np.minimum(np.maximum(marks - floor, 0) / (full - floor), 1)
    return ink


def _extent(ink_by_line: NDArray[np.int64]) -> slice:
    """From the first inked line to the last, leaving out specks that lie well apart."""
    [inked] = ink_by_line.nonzero()
    if inked[-1] - inked[0] >= len(inked):
        runs = np.split(inked, np.flatnonzero(np.diff(inked) > max(3, len(inked) // 5)) + 1)
        masses = [ink_by_line[run].sum() for run in runs]
        least = max(masses) / 10
        inked = np.concatenate([run for run, mass in zip(runs, masses, strict=True) if mass >= least])
    return slice(inked[0], inked[-1] + 1)


def _bold(ink: Floats) -> Pixels:
    """Widens a thin pen's strokes, which would fade away at the model's size."""
    levels, wanted = (ink * 255).astype(np.uint8), _LEAST_STROKE * max(ink.shape)
    if max(ink.shape) < 32 or (stroke := _stroke_width(ink)) >= wanted:
        return levels
    padded = np.pad(levels, math.ceil(wanted))
    spread = Image.fromarray(padded).filter(ImageFilter.BoxBlur(wanted / 2))
    bold = spread.point([min(255, int(level * 1.2 * (wanted + 1) / stroke)) for level in range(256)])
    return np.asarray(bold.crop(bold.getbbox()))


def _stroke_width(ink: Floats) -> float:
    edges = 2 * sum(np.diff(ink, axis=axis, prepend=0).clip(min=0).sum() for axis in (0, 1))
    return 2.5 * float(ink.sum() / edges)


def _centred(character: Pixels, spec: ImageInput) -> Pixels:
    height, width = character.shape
    scale = _BOX_SHARE * min(spec.width / width, spec.height / height)
    height, width = max(1, round(height * scale)), max(1, round(width * scale))
    if character.shape != (height, width):
        resampling = Image.Resampling[spec.interpolation.upper()]
        character = np.asarray(Image.fromarray(character).resize((width, height), resampling))
    small, canvas = character.astype(np.float32), np.zeros((spec.height, spec.width), np.uint8)
    if any(by_row := small.sum(axis=1).tolist()):
        top, left = _offset(by_row, spec.height), _offset(small.sum(axis=0).tolist(), spec.width)
        canvas[top : top + height, left : left + width] = small * (255 / small.max())
    return canvas


def _offset(masses: list[float], room: int) -> int:
    """Where lines of these masses must begin for their centre to be the room's."""
    centre = math.sumprod(masses, range(len(masses))) / sum(masses)
    return min(max(0, round(room / 2 - centre)), room - len(masses))
