"""What a models folder holds: NAME.onnx, or NAME/VERSION/model.onnx as Triton lays it out."""

import hashlib
import re
import tomllib
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pydantic import ConfigDict, ValidationError

from cnnserve.card import Share, Strict
from cnnserve.errors import BadModelError, describe_invalid
from cnnserve.runtime.model import int8_path

Key = tuple[str, str]  # name and version


@dataclass(frozen=True)
class ModelFile:
    path: Path
    stamp: str  # NAME/VERSION/DIGEST; changes whenever the file, its int8 twin or its Triton configuration does


class Traffic(Strict):
    """NAME/traffic.toml: which version answers callers who name none."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    default: str | None = None
    candidate: str | None = None
    share: Share = 0
    shadow: bool = False


@dataclass(frozen=True)
class TritonConfig:
    """The parts of a config.pbtxt that change what a model's callers send or get."""

    labels: tuple[str, ...] = ()
    hides_batch: bool = False


def scan(source: Path) -> dict[Key, ModelFile]:
    """Raises OSError if `source` cannot be read."""
    paths = {(source.stem, "1"): source} if source.is_file() else _paths_in(source)
    found = {}
    for key, path in paths.items():
        stamps = [_stamp(file) for file in (path, int8_path(path), path.parent.parent / "config.pbtxt")]
        found[key] = ModelFile(path, "/".join([*key, hashlib.sha256(repr(stamps).encode()).hexdigest()[:20]]))
    return found


def _paths_in(folder: Path) -> dict[Key, Path]:
    paths: dict[Key, Path] = {}
    # Hidden entries are partial writes, or a Kubernetes volume's own folders.
    for entry in sorted(each for each in folder.iterdir() if not each.name.startswith(".")):
        if entry.suffix == ".onnx" and entry.is_file() and not entry.stem.endswith(".int8"):
            paths.setdefault((entry.stem, "1"), entry)
        for path in entry.glob("*/model.onnx"):
            if path.parent.name.isdecimal():
                paths[entry.name, path.parent.name] = path
    return paths


def _stamp(path: Path) -> tuple[int, ...] | None:
    with suppress(OSError):
        status = path.stat()
        return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    return None


def read_traffic(folder: Path) -> Traffic:
    try:
        return Traffic.model_validate(tomllib.loads((folder / "traffic.toml").read_text(encoding="utf-8-sig")))
    except (FileNotFoundError, NotADirectoryError):
        return Traffic()
    except ValidationError as error:
        raise BadModelError(describe_invalid(error)) from error
    except (OSError, ValueError) as error:
        raise BadModelError(f"it is not readable TOML: {error}") from error


def read_triton_config(model: Path) -> TritonConfig:
    folder = model.parent.parent
    if model.name != "model.onnx" or not (folder / "config.pbtxt").is_file():
        return TritonConfig()
    try:
        config = re.sub(r"#.*", "", (folder / "config.pbtxt").read_text(encoding="utf-8-sig"))
        labels: list[str] = []
        if named := re.search(r'label_filename\s*:\s*"([^"]+)"', config):
            if Path(named[1]).name != named[1]:
                raise BadModelError("label_filename in its config.pbtxt must name a file in the model's own folder")
            labels = (folder / named[1]).read_text(encoding="utf-8-sig").splitlines()
    except (OSError, ValueError) as error:
        raise BadModelError(f"its config.pbtxt or labels cannot be read: {error}") from error
    batched = re.search(r"max_batch_size\s*:\s*[1-9]", config)
    return TritonConfig(tuple(labels), hides_batch=not batched and bool(re.search(r"\breshape\b", config)))
