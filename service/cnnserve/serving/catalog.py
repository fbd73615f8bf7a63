"""What a models folder holds: NAME.onnx, or NAME/VERSION/model.onnx as Triton lays it out."""

import hashlib
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from cnnserve.engine.loading import int8_path
from cnnserve.serving.team import Version


@dataclass(frozen=True)
class ModelFile:
    path: Path
    stamp: int  # changes whenever the file, its int8 twin or its Triton configuration does


def scan(source: Path) -> dict[Version, ModelFile]:
    """Raises OSError if `source` cannot be read."""
    paths = {(source.stem, "1"): source} if source.is_file() else _paths_in(source)
    return {version: ModelFile(path, _stamp(path)) for version, path in paths.items()}


def _paths_in(folder: Path) -> dict[Version, Path]:
    paths: dict[Version, Path] = {}
    # Hidden entries are partial writes, or a Kubernetes volume's own folders.
    for entry in sorted(each for each in folder.iterdir() if not each.name.startswith(".")):
        if entry.suffix == ".onnx" and entry.is_file() and not entry.stem.endswith(".int8"):
            paths.setdefault((entry.stem, "1"), entry)
        for path in entry.glob("*/model.onnx"):
            if path.parent.name.isdecimal():
                paths[entry.name, path.parent.name] = path
    return paths


def _stamp(path: Path) -> int:
    """Short enough to be exact as a double, which is how workers share it."""
    identities = [_identity(file) for file in (path, int8_path(path), path.parent.parent / "config.pbtxt")]
    return int.from_bytes(hashlib.sha256(repr(identities).encode()).digest()[:6])


def _identity(path: Path) -> tuple[int, ...] | None:
    with suppress(OSError):
        status = path.stat()
        return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    return None
