"""Tells ink from the page that it is on, under any light and beside a desk.

Strokes are narrow and sharp. Shadows and desks are wide, soft, or come in from the picture's edge.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from cnnserve.arrays import Floats
from cnnserve.effort import require_time_for
from cnnserve.inputs.image.colour import Pixels
from cnnserve.inputs.image.morphology import closed, joined

_SURVEYED_SIDE = 200  # at least, for choosing the ink's shade and width
_NARROWEST, _WIDEST = 1 / 48, 1 / 2.5  # a stroke, as shares of the picture's longer side
_WIDTH_STEPS = 7
_LEAST_DEPTH = 20  # grey levels
_LEVELLED_OFF = 0.8
_THICKEST = 0.3  # stroke, as a share of its character's size
_DARK_IS_LIKELIER = 2
_DEEPEST_SHADOW = 0.45  # of the paper's light. What is darker still is a desk, whose grain must not be brightened
_SMALL_SIDE = 64  # no room for a desk or a shadow


def middle(values: Floats | Pixels) -> float:
    flat = values.flatten()
    flat.partition(flat.size // 2)
    return float(flat[flat.size // 2])


def marks_on_paper(grey: Pixels) -> tuple[Floats, float]:
    """How far each pixel is from the paper under it, towards the ink's shade, and the paper's grain. In grey levels."""
    border = np.concatenate([grey[0], grey[-1], grey[:, 0], grey[:, -1]])
    paper = middle(border)
    plain_share, is_small = np.count_nonzero(border == paper) / border.size, max(grey.shape) <= _SMALL_SIDE
    if plain_share > (0.7 if is_small else 0.93):  # a drawing, unless the middle of the page is shaded
        marks = np.subtract(grey, paper, dtype=np.float32)
        if np.vdot(marks, np.abs(marks)) < 0:  # the dark marks' squares outweigh the light ones'
            marks = -marks
        if is_small or not _is_mostly_faint(marks):
            return marks, 0
    return _photographed_marks(grey)


def _is_mostly_faint(marks: Floats) -> bool:
    strongest = marks.max()
    return bool(np.count_nonzero(np.abs(marks) > strongest / 16) > 4 * np.count_nonzero(marks > 0.7 * strongest))


def _photographed_marks(grey: Pixels) -> tuple[Floats, float]:
    require_time_for(grey.size)
    is_light, width = _shade_and_width(grey)
    levels = 255 - grey if is_light else grey
    all_marks = _darkness(levels, closed(levels, width))
    marks = _on_the_page(all_marks, levels)
    if _touches_the_edge(marks, all_marks):
        with_margin = np.pad(levels, 1, constant_values=np.quantile(levels, 0.9))
        marks = _darkness(levels, closed(with_margin, 2 * width)[1:-1, 1:-1])
    if not _could_be_strokes(marks, levels):
        return np.zeros(marks.shape, np.float32), 0
    step = 1 + len(marks) // 64
    faintest, usual = np.quantile(marks[::step, ::step], [0.05, 0.3])  # the paper was put at its grain's brightest
    return np.subtract(marks, usual, dtype=np.float32), float(usual - faintest) + 1


def _darkness(levels: Pixels, paper: Pixels) -> Pixels:
    """As it would be in the page's full light."""
    full_light = float(np.quantile(paper[::4, ::4], 0.9))
    gains = full_light / np.maximum(np.arange(256, dtype=np.float32), max(1, _DEEPEST_SHADOW * full_light))
    darkness: Pixels = np.minimum((paper - levels) * gains[paper], 255).astype(np.uint8)
    return darkness


def _shade_and_width(grey: Pixels) -> tuple[bool, int]:
    """Whether the ink is lighter than the page, and a width that covers its strokes."""
    step = max(1, max(grey.shape) // _SURVEYED_SIDE)
    survey = np.asarray(Image.fromarray(grey).reduce(step))
    dark, light = _narrowest_strokes(survey), _narrowest_strokes(255 - survey)
    is_light = light.evidence > _DARK_IS_LIKELIER * dark.evidence
    return is_light, step * (light if is_light else dark).width


@dataclass(frozen=True)
class _Strokes:
    width: int
    evidence: float  # that they are the ink, and not the gaps in it


def _narrowest_strokes(levels: Pixels) -> _Strokes:
    """Filling in ever wider dark things, the depth of the marks stops growing once the strokes are covered."""
    side = max(levels.shape)
    widths = np.unique(np.maximum(3, np.geomspace(_NARROWEST, _WIDEST, _WIDTH_STEPS) * side).astype(int)).tolist()
    papers = [closed(levels, width) for width in widths]
    depths = [_depth(paper - levels, side // 4) for paper in papers]
    least = max(_LEAST_DEPTH, 0.25 * depths[-1])
    last = len(widths) - 1
    levelled_off = (at for at in range(last) if depths[at] >= max(least, _LEVELLED_OFF * depths[at + 1]))
    chosen = next(levelled_off, last - 1) + 1  # one wider, for where strokes cross
    if chosen < last and not _could_be_shadow(depths[chosen], levels):  # a broad pen's strokes run together
        inked, with_wider = (
            np.count_nonzero(papers[at] - levels > 0.8 * depths[chosen]) for at in (chosen, chosen + 1)
        )
        chosen += int(with_wider > 1.1 * inked)
    # Filling in the strokes takes all their edges away, and they stand out from the page as a whole. Gaps do neither.
    edges_taken = max(0, _sharpness(levels) - _sharpness(papers[chosen]))
    marks = papers[chosen] - levels
    standing_out = middle(levels) - middle(levels[marks >= _depth(marks, side // 4)])
    return _Strokes(widths[chosen], edges_taken * max(1, standing_out) / widths[chosen] ** 2)


def _could_be_shadow(depth: int, levels: Pixels) -> bool:
    return depth < (1 - _DEEPEST_SHADOW) * float(np.quantile(levels[::4, ::4], 0.9))


def _depth(marks: Pixels, pixels: int) -> int:
    """That so many pixels reach, which a speck does not have."""
    deeper = np.bincount(marks.ravel(), minlength=256)[::-1].cumsum()
    return 255 - int(np.searchsorted(deeper, min(max(1, pixels), marks.size)))


def _sharpness(levels: Pixels) -> float:
    signed = levels.astype(np.float32)
    down, across = signed[1:] - signed[:-1], signed[:, 1:] - signed[:, :-1]
    return float(np.vdot(down, down) + np.vdot(across, across))


def _on_the_page(marks: Pixels, levels: Pixels) -> Pixels:
    """Without what comes in from outside: a finger's shadow, ruled lines, the tip of a shadow or a desk.

    Darker ink that crosses those stays, and so does all that is joined to such ink.
    """
    outside = joined(marks)
    apart = ((marks - outside) * (255 / np.maximum(np.float32(255) - outside, 128))).astype(np.uint8)
    darker_than_any_way_in = _darkness(levels, 255 - joined(255 - levels))
    return joined(apart, seeds=darker_than_any_way_in)


def _touches_the_edge(on_the_page: Pixels, all_marks: Pixels) -> bool:
    """Whether the character itself came in from outside, as in a tight crop, so that only traces of it are left."""
    strongest = int(on_the_page.max())
    if _centre(all_marks).max() < 2 * _LEAST_DEPTH:  # a blank page, or faint ink
        return False
    left = on_the_page > strongest / 2
    if not left.any() or strongest < 0.35 * middle(all_marks[left]):
        return True
    taken_away = (all_marks > 0.8 * strongest) & ~left
    return bool(np.count_nonzero(_centre(taken_away)) >= 3 * np.count_nonzero(left))


def _could_be_strokes(marks: Pixels, levels: Pixels) -> bool:
    """On a page with no ink, the strongest marks are a desk's grain, which is faint, or a shadow, which is solid."""
    strongest = int(marks.max())
    strong = marks > strongest / 2
    if not strongest or (strongest < 3 * _LEAST_DEPTH and not _centre(strong).any()):
        return False
    if not _could_be_shadow(strongest, levels) and np.count_nonzero(strong) < strong.size / 4:
        return True
    rows, columns = np.flatnonzero(strong.any(axis=1)), np.flatnonzero(strong.any(axis=0))
    shape = np.pad(strong[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1], 1)
    solid = closed((~shape).astype(np.uint8), max(3, round(_THICKEST * max(shape.shape)))) == 0
    return bool(np.count_nonzero(solid) < 0.5 * np.count_nonzero(shape))


def _centre(picture: NDArray[Any]) -> NDArray[Any]:
    height, width = picture.shape
    return picture[height // 5 : height - height // 5, width // 5 : width - width // 5]
