"""The last step of preprocessing: framed pixels or cut windows to the network's float32 input."""

import warnings
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cnnserve.card import BeatInput, Floats, ImageInput, InputSpec

# A huge sample's overflow shows in the logits, and is reported to its own caller.
warnings.filterwarnings("ignore", "overflow", RuntimeWarning, __name__)


def normalize(spec: InputSpec, raw: NDArray[Any]) -> Floats:
    """`raw` is a batch, channels first. It is left unchanged."""
    if isinstance(spec, BeatInput):
        return np.asarray(raw, np.float32)
    if not isinstance(spec, ImageInput) and spec.standardise_each_window:
        raw = _standardise(raw)
    scale, offset = _coefficients(spec.mean, spec.std, isinstance(spec, ImageInput))
    tensor = raw.astype(np.float32, order="C")
    tensor *= scale
    tensor += offset
    return tensor


def _standardise(windows: NDArray[Any]) -> NDArray[Any]:
    centred = windows - windows.mean(axis=-1, keepdims=True, dtype=np.float64)
    spread = centred.std(axis=-1, keepdims=True)
    standardised: NDArray[Any] = centred / np.where(spread > 0, spread, 1)
    return standardised


@lru_cache(maxsize=256)
def _coefficients(mean: tuple[float, ...], std: tuple[float, ...], pixels: bool) -> tuple[Floats, Floats]:
    # NumPy is quickest with a 0-d operand, which a single channel allows.
    shape = () if len(mean) == 1 else (-1, 1, 1) if pixels else (-1, 1)
    scale, offset = 1 / np.array(std) / (255 if pixels else 1), -np.array(mean) / np.array(std)
    return scale.astype(np.float32).reshape(shape), offset.astype(np.float32).reshape(shape)
