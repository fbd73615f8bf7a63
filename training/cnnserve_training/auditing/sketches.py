"""Each input as a digest, which exact copies share, and as a sketch, in which near copies are alike."""

import hashlib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from cnnserve.arrays import Floats
from cnnserve.cpus import usable_cpus
from cnnserve.errors import CnnserveError
from cnnserve.in_order import in_order
from cnnserve.inputs.image.colour import on_background
from cnnserve.inputs.image.decoding import load_image
from cnnserve.inputs.signal.channels import Wanted, finite_floats
from cnnserve.inputs.signal.reading import load_signal
from cnnserve.inputs.sources import Picture, Source
from cnnserve.limits import DEFAULT_LIMITS
from cnnserve_training.data.dataset import DataOptions, Kind, Part
from cnnserve_training.data.examples import ITEMS_AHEAD, holds_photos
from cnnserve_training.notes import ProgressBar

SIDE = 32
SIZE = SIDE * SIDE
_READ_SIDE = 4 * SIDE  # a JPEG is decoded no smaller, so that its blocks do not show in the sketch
_MOST_CHANNELS = 4
_STRETCHES, _LONGEST_SERIES = 256, 2048


@dataclass(frozen=True)
class Sketches:
    digests: list[bytes | None]  # None for an input that cannot be read
    values: NDArray[np.float16]  # of unit length, or zeros for an input that is flat or cannot be read
    sizes: NDArray[np.int64]  # in pixels or samples
    problems: dict[int, str]


def sketch_all(parts: list[Part], kind: Kind, options: DataOptions) -> Sketches:
    """Of all the parts' items, one after another."""
    count = sum(len(part.items) for part in parts)
    found = Sketches([], np.zeros((count, SIZE), np.float16), np.zeros(count, np.int64), {})
    read = partial(_sketch_or_error, kind, options)
    with (
        ThreadPoolExecutor(usable_cpus()) as pool,
        ProgressBar(total=count, desc="looking for copies", leave=False) as bar,
    ):
        for part in parts:
            uses_threads = kind == "image" and holds_photos(part)
            for outcome in (
                in_order(pool, read, part.items, ahead=ITEMS_AHEAD) if uses_threads else map(read, part.items)
            ):
                if isinstance(outcome, CnnserveError):
                    found.problems[len(found.digests)] = str(outcome)
                    found.digests.append(None)
                else:
                    digest, found.values[len(found.digests)], found.sizes[len(found.digests)] = outcome
                    found.digests.append(digest)
                bar.update()
    return found


def _sketch_or_error(kind: Kind, options: DataOptions, item: Source) -> tuple[bytes, Floats, int] | CnnserveError:
    try:
        return _of_picture(item) if kind == "image" else _of_signal(item, options)
    except CnnserveError as error:
        return error


def _of_picture(item: Source) -> tuple[bytes, Floats, int]:
    decoded = load_image(item, _READ_SIDE, DEFAULT_LIMITS)
    image = on_background(decoded.image, 255) if isinstance(decoded, Picture) else Image.fromarray(decoded)
    grey = np.asarray(image.convert("L").resize((SIDE, SIDE), Image.Resampling.BILINEAR), np.float32)
    return _digest(np.asarray(image)), _unit(np.sqrt(grey)), image.width * image.height  # roots give dark parts a say


def _of_signal(item: Source, options: DataOptions) -> tuple[bytes, Floats, int]:
    values = finite_floats(load_signal(item, Wanted(column=options.column), 2 * DEFAULT_LIMITS.max_samples).values)
    sketch, length = np.zeros((_MOST_CHANNELS, _STRETCHES)), values.shape[1]
    for number, channel in enumerate(values.astype(np.float64) if length else ()):
        # Within a stretch of a long signal, such as a sound, it is the spread that has a shape.
        shape = _means(np.abs(channel - channel.mean())) if length > _LONGEST_SERIES else _means(channel)
        sketch[number % _MOST_CHANNELS] += _unit(shape)
    return _digest(values), _unit(sketch), length


def _means(samples: NDArray[Any]) -> NDArray[Any]:
    """Over stretches of equal length, which may cut through samples."""
    edges = np.linspace(0, len(samples), _STRETCHES + 1)
    sums = np.append(0, np.cumsum(samples - samples.mean()))
    return np.asarray(np.diff(np.interp(edges, np.arange(len(sums)), sums)))


def _unit(values: NDArray[Any]) -> Floats:
    centred = values.ravel() - values.mean()
    length = float(np.sqrt(centred @ centred))
    return np.asarray(centred / length if length > 1e-6 * np.abs(values).max() else 0 * centred, np.float32)


def _digest(values: NDArray[Any]) -> bytes:
    return hashlib.sha256(repr(values.shape).encode() + values.tobytes()).digest()
