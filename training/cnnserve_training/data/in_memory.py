"""A Python program's arrays, tensors and lists as a data set's part. Each input is read as `predict` would read it."""

import os
from collections.abc import Iterable, Mapping, Sequence, Set
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from cnnserve.errors import BadInputError, CnnserveError, UsageError, about, first_line
from cnnserve.inputs.image.arrays import as_pixels
from cnnserve.inputs.image.decoding import from_callers_image
from cnnserve.inputs.signal.channels import Signal
from cnnserve.inputs.signal.variables import from_data_frame
from cnnserve.inputs.sources import Picture, Source
from cnnserve.limits import DEFAULT_LIMITS
from cnnserve_training.data.arrays import LEAST_PICTURE_SIDE, label_texts
from cnnserve_training.data.dataset import Kind, Part
from cnnserve_training.data.folders import kind_of_files

Items = Sequence[Source] | NDArray[Any]


def read_pair(pair: object, name: str, kind: Kind | None, groups: object = None) -> tuple[Kind, Part]:
    """`name` is the argument that held `(x, y)`. Without `kind`, x must leave no doubt about it."""
    if not isinstance(pair, tuple | list) or len(pair) != 2:
        raise UsageError(f"`{name}` is a path, or a pair (x, y) of inputs and their labels")
    prefix = "" if name == "data" else f"{name} "
    kind, items = read_inputs(pair[0], f"{prefix}x", kind)
    labels = label_texts(_one_for_each(pair[1], f"{prefix}y", len(items)), f"{prefix}y")
    group_names = None if groups is None else label_texts(_one_for_each(groups, "groups", len(items)), "groups")
    return kind, Part(items, labels, group_names, argument=f"{prefix}x")


def read_inputs(inputs: object, name: str, kind: Kind | None) -> tuple[Kind, Items]:
    items = _items_in(inputs, name)
    if not len(items):
        raise UsageError(f"{name} is empty")
    kind = kind or _evident_kind(items, name)
    if kind == "signal" or _is_plain_pixels(items):
        return kind, items
    pictures = []
    for index, item in enumerate(items):
        try:
            pictures.append(as_pixels(item) if isinstance(item, np.ndarray) else item)
        except CnnserveError as error:
            raise about(f"{name}[{index}]", error) from error
    return kind, np.stack(pictures) if isinstance(items, np.ndarray) else pictures


def _items_in(inputs: Any, name: str) -> Items:
    if hasattr(inputs, "__array__") and not isinstance(inputs, Image.Image):
        inputs = _as_array(inputs, name)
        if inputs.dtype.kind in "biuf":
            if inputs.ndim < 2:
                raise BadInputError(f"{name} has shape {inputs.shape}, but needs a picture or a signal in each row")
            return np.asarray(inputs)
        inputs = inputs.tolist()
    if isinstance(inputs, str | bytes | Mapping | Set) or not isinstance(inputs, Iterable):
        raise UsageError(f"{name} must be an array, a tensor or a list of inputs, not a {type(inputs).__name__}")
    return [_source_of(each, f"{name}[{index}]") for index, each in enumerate(inputs)]


def _source_of(given: Any, name: str) -> Source:
    if isinstance(given, str | os.PathLike):
        return Path(given)
    if isinstance(given, bytes):
        return given
    if isinstance(given, Image.Image):
        try:
            return from_callers_image(given, DEFAULT_LIMITS)
        except CnnserveError as error:
            raise about(name, error) from error
    if signal := from_data_frame(given):
        return signal
    array = _as_array(given, name)
    if array.dtype.kind not in "biuf" or not array.ndim:
        raise BadInputError(
            f"{name}: an input is a path, bytes, a Pillow image or an array of real numbers, "
            f"not this {type(given).__name__}"
        )
    return array


def _as_array(values: Any, name: str) -> NDArray[Any]:
    try:
        if hasattr(values, "detach"):  # a torch tensor, which may be on a GPU or in a type that NumPy lacks
            values = values.detach().cpu()
            values = (values.float() if str(values.dtype) == "torch.bfloat16" else values).numpy()
        return np.asarray(values)
    except (ValueError, TypeError, RuntimeError) as error:
        raise BadInputError(f"{name} cannot be read as an array: {first_line(error)}") from error


def _one_for_each(values: object, name: str, count: int) -> NDArray[Any]:
    if isinstance(values, list | tuple) and _are_sets_of_labels(values):
        values = np.fromiter(values, object)
    array = _as_array(values, name)
    if array.dtype.kind == "U":  # NumPy would pass off a NaN among names as the name "nan"
        array = np.asarray(values, object)
    if array.shape[:1] != (count,):
        raise UsageError(f"{name} needs one entry for each of the {count} inputs, but has shape {array.shape}")
    return array


def _are_sets_of_labels(values: Sequence[object]) -> bool:
    """Lists of one length, of numbers alone, are a matrix."""
    sets = [each for each in values if isinstance(each, list | tuple | Set)]
    if not sets or len(sets) < len(values):
        return False
    return len({*map(len, sets)}) > 1 or any(
        isinstance(each, Set) or any(isinstance(x, str) for x in each) for each in sets
    )


def _evident_kind(items: Items, name: str) -> Kind:
    first = items[0]
    if isinstance(first, Picture):
        return "image"
    if isinstance(first, Signal):
        return "signal"
    if not isinstance(first, np.ndarray):
        return kind_of_files([each for each in items if isinstance(each, Path | bytes)])
    if first.ndim > 2:
        return "image"
    if first.ndim == 1 or min(first.shape) < LEAST_PICTURE_SIDE:
        return "signal"
    raise UsageError(
        f"{name}[0] has shape {first.shape}, which could be a grey picture or a signal with several channels: "
        'give kind="image" or kind="signal"'
    )


def _is_plain_pixels(items: Items) -> bool:
    """Such an array is used where it lies, which may be on disk."""
    if not isinstance(items, np.ndarray) or items.dtype != np.uint8 or not items.size:
        return False
    return items.ndim == 3 or (items.ndim == 4 and items.shape[3] == 3)
