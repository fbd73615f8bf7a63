"""NPZ files: inputs and labels under the names that people commonly give them."""

import re
import tempfile
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cnnserve.errors import UsageError, first_line
from cnnserve_training.data.cache import cache_folder
from cnnserve_training.data.dataset import Kind, Part, Role, label_text, role_named

_MEANINGS = {
    "inputs": {"x", "data", "images", "image", "signals", "signal", "inputs", "features"},
    "labels": {"y", "labels", "label", "targets", "target"},
    "groups": {"groups", "group", "subjects", "subject", "recordings", "recording"},
}
_UNNAMED = {"arr_0": "inputs", "arr_1": "labels"}
_MOST_IN_MEMORY = 2**27


def read_npz(path: Path) -> tuple[Kind, dict[Role, Part]]:
    found: dict[Role, dict[str, NDArray[Any]]] = {}
    try:
        with zipfile.ZipFile(path) as archive:
            for member in archive.infolist():
                name = Path(member.filename).stem
                words = set(re.split(r"[^a-z]+", name.lower()))
                if meaning := _UNNAMED.get(name) or next(
                    (key for key, known in _MEANINGS.items() if words & known), None
                ):
                    found.setdefault(role_named(name) or "train", {})[meaning] = _load(archive, member)
    except (zipfile.BadZipFile, ValueError, EOFError) as error:
        raise UsageError(f"{path} must hold plain arrays (pickles are never loaded): {first_line(error)}") from error
    if not found or any(not {"inputs", "labels"} <= arrays.keys() for arrays in found.values()):
        raise UsageError(f"{path} needs arrays named x and y, or x_train, y_train, x_test and y_test")
    kind: Kind = "image" if _are_images(next(iter(found.values()))["inputs"]) else "signal"
    return kind, {role: _part(path, kind, arrays) for role, arrays in found.items()}


def _load(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> NDArray[Any]:
    if member.file_size <= _MOST_IN_MEMORY:
        with archive.open(member) as file:
            return np.lib.format.read_array(file, allow_pickle=False)
    with tempfile.TemporaryDirectory(dir=cache_folder(), ignore_cleanup_errors=True) as folder:
        return np.asarray(np.load(archive.extract(member, folder), mmap_mode="r", allow_pickle=False))


def _are_images(inputs: NDArray[Any]) -> bool:
    if inputs.ndim != 3:
        return inputs.ndim == 4
    return min(inputs.shape[1:]) >= 8 and (inputs.dtype == np.uint8 or inputs.shape[1] == inputs.shape[2])


def _part(path: Path, kind: Kind, arrays: dict[str, NDArray[Any]]) -> Part:
    inputs, labels = arrays["inputs"], arrays["labels"]
    if inputs.dtype.kind not in "biuf" or not 2 <= inputs.ndim <= 4:
        raise UsageError(f"{path}: inputs must be numbers with 2 to 4 axes, not {inputs.dtype} {inputs.shape}")
    if labels.ndim == 2 and labels.shape[1] > 1 and labels.dtype.kind in "biuf" and (labels.sum(axis=1) == 1).all():
        labels = labels.argmax(axis=1)  # one-hot
    if any(each.size != len(inputs) for each in (labels, arrays.get("groups", labels))):
        raise UsageError(f"{path}: {len(inputs)} inputs need as many labels (and groups), not {labels.size}")
    groups = [str(each) for each in arrays["groups"].ravel().tolist()] if "groups" in arrays else None
    return Part(
        _pixels(path, inputs) if kind == "image" else inputs, [*map(label_text, labels.ravel().tolist())], groups
    )


def _pixels(path: Path, images: NDArray[Any]) -> NDArray[np.uint8]:
    if images.ndim == 4 and images.shape[3] not in (1, 3, 4):
        images = images.transpose(0, 2, 3, 1)
    if images.ndim == 4 and images.shape[3] not in (1, 3, 4):
        raise UsageError(f"{path}: images need 1, 3 or 4 channels")
    if images.dtype != np.uint8:
        if not 0 <= images.min() <= (highest := images.max()) <= 255:
            raise UsageError(
                f"{path}: pixels must run from 0 to 1 or to 255, as they will in the files that are served"
            )
        images = np.rint(images * np.float32(255 if highest <= 1 else 1)).astype(np.uint8)
    return images[..., 0] if images.shape[3:] == (1,) else images
