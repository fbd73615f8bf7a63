"""Frames one handwritten character as MNIST does: light on black, fitted to a box, centred by its mass."""

import math

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFilter

from cnnserve.card import Floats, ImageInput
from cnnserve.inputs.colour import on_background
from cnnserve.inputs.images import Pixels

WORKING_SIDE = 400
_BOX_SHARE = 20 / 28
_LEAST_CONTRAST = 16  # grey levels
_LEAST_STROKE = 0.09  # of the character's size: about two pixels in the box


def frame_ink(image: Image.Image, spec: ImageInput) -> Pixels:
    """All zeros if there is no ink."""
    ink = _find_ink(on_background(image, spec.background))
    if ink is None and image.mode.endswith("A"):  # strokes in the background's own shade
        ink = _find_ink(on_background(image, 255 - spec.background))
    if ink is None:
        return np.zeros((spec.height, spec.width), np.uint8)
    strong = ink > 0.3
    rows = _extent(strong.sum(axis=1))
    columns = _extent(strong[rows].sum(axis=0))
    return _centred(_bold(ink[rows, columns]), spec)


def _find_ink(image: Image.Image) -> Floats | None:
    """0 for paper and 1 for full ink, whichever of the two is darker."""
    grey = np.asarray(image.convert("L").reduce(math.ceil(max(image.size) / (2 * WORKING_SIDE))), np.float32)
    marks, grain = _against_paper(grey)
    if np.square(marks.clip(max=0)).sum() > np.square(marks.clip(min=0)).sum():
        marks = -marks
    if marks.max() < max(_LEAST_CONTRAST, 6 * grain):
        return None
    full = _middle(marks[marks > marks.max() / 2])
    floor = min(3 * grain, full / 2)
    ink: Floats = ((marks - floor) / (full - floor)).clip(0, 1)
    return ink


def _middle(values: Floats) -> float:
    return float(np.partition(values, values.size // 2, axis=None)[values.size // 2])


def _against_paper(grey: Floats) -> tuple[Floats, float]:
    """Each pixel's difference from the paper under it, and the paper's grain."""
    border = np.concatenate([grey[0], grey[-1], grey[:, 0], grey[:, -1]])
    paper = _middle(border)
    if np.count_nonzero(border == paper) > 0.7 * border.size:  # a drawing, not a photo
        return grey - paper, 0
    # Light falls unevenly on a photographed page: fit a smooth surface, again and again without the ink.
    down, across = (np.linspace(-1, 1, size, dtype=np.float32) for size in grey.shape)
    terms = np.broadcast_arrays(np.float32(1), (y := down[:, None]), across, y * y, y * across, across * across)
    step = max(1, min(grey.shape) // 40)
    basis, sample = np.stack([term[::step, ::step].ravel() for term in terms], axis=1), grey[::step, ::step].ravel()
    misfit = np.abs(sample - paper)
    for _ in range(5):
        kept = misfit <= 2.5 * _middle(misfit) + 1
        weights = np.linalg.lstsq(basis[kept], sample[kept])[0]
        misfit = np.abs(sample - basis @ weights)
    return grey - sum(weight * term for weight, term in zip(weights, terms, strict=True)), 1.5 * _middle(misfit) + 1


def _extent(ink_by_line: NDArray[np.int64]) -> slice:
    """From the first inked line to the last, leaving out specks that lie well apart."""
    inked = np.flatnonzero(ink_by_line)
    gaps = np.flatnonzero(np.diff(inked) > max(3, len(inked) // 5))
    if len(gaps):
        runs = np.split(inked, gaps + 1)
        masses = [ink_by_line[run].sum() for run in runs]
        least = max(masses) / 10
        inked = np.concatenate([run for run, mass in zip(runs, masses, strict=True) if mass >= least])
    return slice(inked[0], inked[-1] + 1)


def _bold(ink: Floats) -> Image.Image:
    """Widens a thin pen's strokes, which would fade away at the model's size."""
    edges = 2 * (np.diff(ink, axis=0, prepend=0).clip(min=0).sum() + np.diff(ink, axis=1, prepend=0).clip(min=0).sum())
    stroke, wanted = 2.5 * float(ink.sum() / edges), _LEAST_STROKE * max(ink.shape)
    if stroke >= wanted or max(ink.shape) < 32:
        return Image.fromarray((ink * 255).astype(np.uint8))
    padded = np.pad((ink * 255).astype(np.uint8), math.ceil(wanted))
    spread = Image.fromarray(padded).filter(ImageFilter.BoxBlur(wanted / 2))
    bold = spread.point([min(255, int(level * 1.2 * (wanted + 1) / stroke)) for level in range(256)])
    return bold.crop(bold.getbbox())


def _centred(character: Image.Image, spec: ImageInput) -> Pixels:
    scale = _BOX_SHARE * min(spec.width / character.width, spec.height / character.height)
    width, height = (max(1, round(side * scale)) for side in character.size)
    small = np.asarray(character.resize((width, height), Image.Resampling[spec.interpolation.upper()]), np.float32)
    canvas = np.zeros((spec.height, spec.width), np.uint8)
    if mass := small.sum():
        top = min(max(0, round(spec.height / 2 - small.sum(axis=1) @ np.arange(height) / mass)), spec.height - height)
        left = min(max(0, round(spec.width / 2 - small.sum(axis=0) @ np.arange(width) / mass)), spec.width - width)
        canvas[top : top + height, left : left + width] = small * (255 / small.max())
    return canvas
