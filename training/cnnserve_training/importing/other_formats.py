"""Names a model file that is not ONNX, from its first bytes or its name, and says what to do with it."""

import zipfile
from pathlib import Path

from cnnserve.errors import BadModelError

_TORCH = (
    "a PyTorch file, which is never opened here since a pickle can run code: load the model in Python, "
    "and give it to cnnserve_training.export"
)
_PICKLE = "a Python pickle, which is never opened here since it can run code: convert its model to ONNX first"
_TORCHSERVE = "a TorchServe archive: load its model in Python, and give it to cnnserve_training.export"
_KERAS = "a Keras model: convert it to ONNX first, with model.export(path, format='onnx') or tf2onnx"
_TFLITE = "a TensorFlow Lite model: convert it to ONNX first, with tf2onnx"
_TENSORFLOW = "a TensorFlow model: convert it to ONNX first, with tf2onnx"
_CORE_ML = "a Core ML model: export the model that it was made from to ONNX"
_SAFETENSORS = (
    "a safetensors file, which holds weights but no network: give the folder that also has its config.json, "
    "or load it in Python and use cnnserve_training.export"
)
_LFS = "a Git LFS pointer, not the model itself: fetch that with git lfs pull"

_TORCH_PICKLE_MARK = (0x1950A86A20F9469CFC6C).to_bytes(10, "little")  # of torch.save before it wrote ZIP files
_BY_MEMBER = {"data.pkl": _TORCH, "archive_format": _TORCH, "model.weights.h5": _KERAS, "MANIFEST.json": _TORCHSERVE}
_BY_SUFFIX = {
    **dict.fromkeys((".pt", ".pth", ".ckpt", ".pt2"), _TORCH),
    **dict.fromkeys((".keras", ".h5"), _KERAS),
    **dict.fromkeys((".mlmodel", ".mlpackage"), _CORE_ML),
    **dict.fromkeys((".pkl", ".joblib"), _PICKLE),
    ".tflite": _TFLITE,
    ".pb": _TENSORFLOW,
    ".mar": _TORCHSERVE,
    ".safetensors": _SAFETENSORS,
}


def refuse_other_format(path: Path) -> None:
    """For a file that ONNX could not read, or a folder."""
    by_content = _folder_format(path) if path.is_dir() else _file_format(path)
    if what := by_content or _BY_SUFFIX.get(path.suffix.lower()):
        raise BadModelError(f"{path} is {what}")


def _folder_format(folder: Path) -> str | None:
    if (folder / "saved_model.pb").exists():
        return _TENSORFLOW
    return _KERAS if (folder / "model.weights.h5").exists() else None


def _file_format(path: Path) -> str | None:
    with path.open("rb") as file:
        head = file.read(32)
    if head.startswith(b"PK\x03\x04"):
        return _archive_format(path)
    if head[8:10] == b'{"':
        return _SAFETENSORS
    if head[:1] == b"\x80" and head[1:2] in (b"\x02", b"\x03", b"\x04", b"\x05"):
        return _TORCH if _TORCH_PICKLE_MARK in head or _BY_SUFFIX.get(path.suffix.lower()) == _TORCH else _PICKLE
    if head.startswith(b"\x89HDF"):
        return _KERAS
    if head[4:8] == b"TFL3":
        return _TFLITE
    return _LFS if head.startswith(b"version https://git-lfs") else None


def _archive_format(path: Path) -> str | None:
    try:
        with zipfile.ZipFile(path) as archive:
            members = {name.rpartition("/")[2] for name in archive.namelist()}
    except zipfile.BadZipFile:
        return None
    return next((what for member, what in _BY_MEMBER.items() if member in members), "a ZIP file: unzip it first")
