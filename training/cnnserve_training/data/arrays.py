"""NPZ files: inputs and labels under the names that people commonly give them."""

import math
import re
import tempfile
import zipfile
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cnnserve.errors import UsageError, first_line
from cnnserve_training.data.cache import cache_folder
from cnnserve_training.data.dataset import Kind, Part, Role, joined_labels, label_text, role_named

_MEANINGS = {
    "inputs": {"x", "data", "images", "image", "signals", "signal", "inputs", "features"},
    "labels": {"y", "labels", "label", "targets", "target"},
    "groups": {"groups", "group", "subjects", "subject", "recordings", "recording"},
}
_UNNAMED = {"arr_0": "inputs", "arr_1": "labels"}
_MOST_IN_MEMORY = 2**27
LEAST_PICTURE_SIDE = 8


def read_npz(path: Path, kind: Kind | None) -> tuple[Kind, dict[Role, Part]]:
    found: dict[Role, dict[str, NDArray[Any]]] = {}
    try:
        with zipfile.ZipFile(path) as archive:
            for member in archive.infolist():
                name = Path(member.filename).stem
                if meaning := _meaning_of(name):
                    found.setdefault(role_named(name) or "train", {})[meaning] = _load(archive, member)
    except (zipfile.BadZipFile, ValueError, EOFError) as error:
        raise UsageError(f"{path} must hold plain arrays (pickles are never loaded): {first_line(error)}") from error
    if not found or not all("inputs" in arrays and "labels" in arrays for arrays in found.values()):
        raise UsageError(f"{path} needs arrays named x and y, or x_train, y_train, x_test and y_test")
    first_inputs = next(iter(found.values()))["inputs"]
    kind = kind or ("image" if _are_images(first_inputs) else "signal")
    return kind, {role: _part(path, role, kind, arrays) for role, arrays in found.items()}


def label_texts(labels: NDArray[Any], name: str) -> list[str]:
    """For each input: a string, a number, a list of names, or a row of 0 and 1 with a column for each class."""
    if _is_one_hot(labels):
        labels = labels.argmax(axis=1)
    elif labels.ndim == 2 and labels.shape[1] > 1 and labels.dtype.kind in "biuf" and np.isin(labels, (0, 1)).all():
        return [joined_labels(map(str, np.flatnonzero(row).tolist())) for row in labels]
    if labels.size != len(labels):
        raise UsageError(f"{name} needs one label for each input, but has shape {labels.shape}")
    texts = []
    for index, value in enumerate(labels.ravel().tolist()):
        if isinstance(value, list | tuple | set | frozenset):
            texts.append(joined_labels(map(label_text, value)))
            continue
        try:
            text = label_text(value.decode() if isinstance(value, bytes) else value)
        except UnicodeError as error:
            raise UsageError(f"{name}[{index}] is not UTF-8 text") from error
        is_label = isinstance(value, str | bytes) or (isinstance(value, Real) and math.isfinite(value))
        if not (is_label and text):
            raise UsageError(f"{name}[{index}] is {value!r:.40}, but must be a name or a number")
        texts.append(text)
    return texts


def _is_one_hot(labels: NDArray[Any]) -> bool:
    has_rows_of_numbers = labels.ndim == 2 and labels.shape[1] > 1 and labels.dtype.kind in "biuf"
    return has_rows_of_numbers and bool((labels.sum(axis=1) == 1).all())


def _meaning_of(name: str) -> str | None:
    words = set(re.split(r"[^a-z]+", name.lower()))
    return _UNNAMED.get(name) or next((meaning for meaning, known in _MEANINGS.items() if words & known), None)


def _load(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> NDArray[Any]:
    if member.file_size <= _MOST_IN_MEMORY:
        with archive.open(member) as file:
            return np.lib.format.read_array(file, allow_pickle=False)
    with tempfile.TemporaryDirectory(dir=cache_folder(), ignore_cleanup_errors=True) as folder:
        return np.asarray(np.load(archive.extract(member, folder), mmap_mode="r", allow_pickle=False))


def _are_images(inputs: NDArray[Any]) -> bool:
    if inputs.ndim != 3:
        return inputs.ndim == 4
    _, height, width = inputs.shape
    return bool(min(height, width) >= LEAST_PICTURE_SIDE and (inputs.dtype == np.uint8 or height == width))


def _part(path: Path, role: Role, kind: Kind, arrays: dict[str, NDArray[Any]]) -> Part:
    inputs, labels = arrays["inputs"], arrays["labels"]
    if inputs.dtype.kind not in "biuf" or not 2 <= inputs.ndim <= 4:
        raise UsageError(f"{path}: inputs must be numbers with 2 to 4 axes, not {inputs.dtype} {inputs.shape}")
    names = label_texts(labels.reshape(-1) if labels.size == len(inputs) else np.atleast_1d(labels), f"{path}: y")
    groups = [str(each) for each in arrays["groups"].ravel().tolist()] if "groups" in arrays else None
    for each in (names, groups or names):
        if len(each) != len(inputs):
            raise UsageError(f"{path}: {len(inputs)} inputs need as many labels (and groups), not {len(each)}")
    places = [f"{path}: {role} example {number}" for number in range(len(names))]
    return Part(_pixels(path, inputs) if kind == "image" else inputs, names, groups, places=places)


def _pixels(path: Path, images: NDArray[Any]) -> NDArray[np.uint8]:
    if images.ndim == 2:
        raise UsageError(f"{path}: images need a height and a width, but the inputs have shape {images.shape}")
    if images.ndim == 4 and images.shape[3] not in (1, 3, 4):
        images = images.transpose(0, 2, 3, 1)
    if images.ndim == 4 and images.shape[3] not in (1, 3, 4):
        raise UsageError(f"{path}: images need 1, 3 or 4 channels")
    if images.dtype != np.uint8:
        lowest, highest = images.min(), images.max()
        if not 0 <= lowest <= highest <= 255:
            raise UsageError(
                f"{path}: pixels must run from 0 to 1 or to 255, as they will in the files that are served"
            )
        images = np.rint(images * np.float32(255 if highest <= 1 else 1)).astype(np.uint8)
    return images[..., 0] if images.shape[3:] == (1,) else images
