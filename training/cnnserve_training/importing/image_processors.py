"""A transformers image processor's steps as a card states them.

Each family of processors reads its settings in its own way. So the settings only suggest a framing, and what the
processor does to trial pictures decides.
"""

import math
from typing import Any

import numpy as np
from PIL import Image

from cnnserve.arrays import Floats
from cnnserve.card import ImageInput
from cnnserve.errors import BadModelError, first_line
from cnnserve.inputs.image.framing import frame
from cnnserve_training.importing.preprocessing import Preprocessing, input_spec

_USUAL_CROP_SHARE = 0.875  # LeViT's processor applies it without a setting
_TOLERANCE = 0.012  # mean difference of pixels in 0..1. It allows for a centre that is rounded the other way


def preprocessing_of(processor: Any) -> Preprocessing:
    black, white, red = (_prepared(processor, Image.new("RGB", (600, 400), each)) for each in ("black", "white", "red"))
    channels, height, width = black.shape
    if channels != 3:
        raise _beyond_a_card(f"gives {channels} channels")
    offset, span = _middle(black), _middle(white) - _middle(black)
    common = Preprocessing(
        mean=(-offset / span).round(6).tolist(),
        std=(1 / span).round(6).tolist(),
        size=[height, width],
        bgr=bool(np.argmax(_middle(red) - offset) == 2) or None,
    ).model_dump() | {"interpolation": _interpolation(processor)}

    pictures = _trial_pictures(max(height, width))
    results = [_prepared(processor, each) for each in pictures]
    if any(each.shape != black.shape for each in results):
        raise _beyond_a_card("gives each picture a size of its own")
    wanted = (np.stack(results) - offset[:, None, None]) / span[:, None, None]

    def difference(stated: Preprocessing) -> float:
        spec = input_spec(black.shape, stated)
        assert isinstance(spec, ImageInput)
        found = np.stack([frame(spec, np.asarray(each)) for each in pictures]) / 255
        return float(np.abs((found[:, ::-1] if stated.bgr else found) - wanted).mean())

    shares = _crop_shares(processor, min(height, width))
    crops = [Preprocessing(**common | {"framing": "crop", "crop_share": share}) for share in shares]
    best = min([Preprocessing(**common | {"framing": "stretch"}), *crops], key=difference)
    if not difference(best) <= _TOLERANCE:
        raise _beyond_a_card("neither stretches a whole picture nor crops its centre in proportion")
    return best


def _prepared(processor: Any, picture: Image.Image) -> Floats:
    try:
        pixels: Floats = processor(picture, return_tensors="pt")["pixel_values"].float().numpy()
    except Exception as error:  # processors have no error type of their own
        raise BadModelError(f"its image processor fails: {first_line(error)}") from error
    if pixels.ndim != 4 or len(pixels) != 1:
        raise _beyond_a_card("cuts a picture into pieces")
    return np.asarray(pixels[0])


def _middle(pixels: Floats) -> Any:
    return pixels[:, pixels.shape[1] // 2, pixels.shape[2] // 2].astype(np.float64)


def _interpolation(processor: Any) -> str:
    if not getattr(processor, "do_resize", False):
        raise _beyond_a_card("does not resize")
    resample = getattr(processor, "resample", None)
    name = "bilinear" if resample is None else Image.Resampling(resample).name.lower()
    if name not in ("bilinear", "bicubic", "lanczos"):
        raise _beyond_a_card(f"resizes with the {name} filter")
    return name


def _trial_pictures(side: int) -> list[Image.Image]:
    """A wide and a tall one, of soft patches: a wrong scale shows, and a shift by one pixel hardly does."""
    patches = Image.fromarray(np.random.default_rng(0).integers(0, 256, (6, 6, 3), np.uint8))
    return [patches.resize(size, Image.Resampling.BICUBIC) for size in ((4 * side, 2 * side), (2 * side, 4 * side))]


def _crop_shares(processor: Any, side: int) -> list[float]:
    shares = [getattr(processor, "crop_pct", None) or _USUAL_CROP_SHARE]
    if edge := processor.size.get("shortest_edge"):
        share = side / edge
        shares.append(share if int(side / share) == edge else math.nextafter(share, 0))  # framing rounds down
    return [share for share in shares if share <= 1]


def _beyond_a_card(step: str) -> BadModelError:
    return BadModelError(f"its image processor {step}, which a card cannot state")
