"""What a models folder holds: NAME.onnx, or NAME/VERSION/model.onnx as Triton lays it out."""

import logging
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from cnnserve.errors import BadModelError
from cnnserve.files import is_visible
from cnnserve.logs import log
from cnnserve.serving.file_sets import FileSet, Identity, file_set, identity_of
from cnnserve.serving.team import Version
from cnnserve.serving.traffic import Traffic, Unreadable, read_traffic
from cnnserve.serving.triton_config import TritonConfig, read_triton_config

_CONFIG = "config.pbtxt"


@dataclass
class Listing:
    files: dict[Version, FileSet] = field(default_factory=dict)
    traffic: dict[str, Traffic | Unreadable] = field(default_factory=dict)  # by name, where there is a file
    skipped: dict[Path, str] = field(default_factory=dict)  # what looks like a model but is not served, and why


class Catalog:
    def __init__(self, source: Path, lone_name: str | None) -> None:
        """`lone_name` is the name for the folder's model, if it holds only one."""
        self.source, self._lone_name = source, lone_name
        self._last = Listing()

    def scan(self) -> Listing:
        """Raises OSError if the folder cannot be read.

        A file must be missing twice running to be left out, so that deleting and then copying leaves no gap.
        """
        last, found = self._last, _listing_of(self.source)
        if self._lone_name:
            found = _renamed(found, self._lone_name, self.source)
        self._last = found
        for path, reason in found.skipped.items() - last.skipped.items():
            log("skipped", logging.WARNING, path=str(path), reason=reason)
        return Listing(last.files | found.files, last.traffic | found.traffic, found.skipped)


def _listing_of(source: Path) -> Listing:
    listing = Listing()
    if source.is_file():
        listing.files[source.stem, "1"] = file_set(source)
        return listing
    entries = _entries(source)
    for folder in filter(Path.is_dir, entries):
        _add_versions(listing, folder, folder.name)
    for file in filter(Path.is_file, entries):
        _add_lone_file(listing, file)
    if not listing.files and any(each.name.isdecimal() for each in entries):  # it is one model's own folder
        _add_versions(listing := Listing(), source, source.absolute().name)
    return listing


def _entries(folder: Path) -> list[Path]:
    """Hidden ones are partial writes, or a Kubernetes volume's own folders."""
    return sorted(each for each in folder.iterdir() if is_visible(each.name))


def _add_lone_file(listing: Listing, file: Path) -> None:
    if file.name.endswith(".int8.onnx"):
        if not file.with_name(file.name.replace(".int8.onnx", ".onnx")).exists():
            listing.skipped[file] = "an int8 file is served only beside its float32 one"
    elif (file.stem, "1") in listing.files and file.suffix == ".onnx":
        listing.skipped[file] = f"the folder {file.stem} has a version 1 too"
    elif file.suffix == ".onnx":
        listing.files[file.stem, "1"] = file_set(file)
    elif file.suffix.lower() == ".onnx":
        listing.skipped[file] = "a model's name ends in .onnx, in lower case"


def _add_versions(listing: Listing, folder: Path, name: str) -> None:
    try:
        entries = _entries(folder)
    except OSError as error:
        listing.skipped[folder] = f"it cannot be read: {error.strerror}"
        return
    if (traffic := read_traffic(folder)) is not None:
        listing.traffic[name] = traffic
    numbered = {each.name: each for each in entries if each.name.isdecimal() and each.is_dir()}
    for other in (each for each in entries if each.name not in numbered):
        if other.suffix == ".onnx" or any(other.glob("*.onnx")):
            listing.skipped[other] = "a model is NAME.onnx or NAME/VERSION/model.onnx, where VERSION is a number"
    if not numbered and (folder / _CONFIG).exists():
        listing.skipped[folder] = "it has no version's folder, such as 1"

    try:
        config, problem = _triton_config(folder, identity_of(folder / _CONFIG)), None
    except BadModelError as error:
        config, problem = TritonConfig(), str(error)
    served = config.served_versions(list(numbered))
    for number, version_folder in numbered.items():
        path = version_folder / config.model_filename
        path = path / "model.onnx" if path.is_dir() else path  # Triton's form for a model with external weights
        if number not in served:
            listing.skipped[version_folder] = f"the version_policy in {_CONFIG} leaves it out"
        elif path.is_file() or problem:
            listing.files[name, number] = file_set(path, folder, config.files, problem)
        else:
            listing.skipped[version_folder] = f"it holds no {config.model_filename}"


@lru_cache(maxsize=1024)
def _triton_config(folder: Path, _identity: Identity) -> TritonConfig:
    return read_triton_config(folder)


def _renamed(listing: Listing, name: str, source: Path) -> Listing:
    names = {own_name for own_name, _ in listing.files}
    if len(names) > 1:
        listing.skipped[source] = f"model_name is for a lone model, so these {len(names)} keep their own names"
        return listing
    files = {(name, number): found for (_, number), found in listing.files.items()}
    traffic = listing.traffic.get(names.pop()) if names else None
    return Listing(files, {name: traffic} if traffic else {}, listing.skipped)
