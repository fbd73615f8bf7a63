"""A model's files as one set: its graph, its external weights and its int8 twin."""

import hashlib
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from cnnserve.engine.loading import int8_path
from cnnserve.engine.onnx_file import weights_files

Identity = tuple[int, ...] | None  # changes whenever a file does. None: it is not there

_WHOLE_SET_SHARE = 1 / 8  # of the time to settle: enough to see that the last file is no longer being written


@dataclass(frozen=True)
class FileSet:
    path: Path  # of the graph
    triton_folder: Path | None
    members: dict[Path, Identity]  # which must belong together
    stamp: int  # changes with any of them, or with their configuration
    problem: str | None = None  # why it cannot be loaded, where that is known already

    def is_unchanged(self) -> bool:
        return all(identity_of(path) == identity for path, identity in self.members.items())

    def seconds_to_wait(self, in_service: FileSet | None, settle_seconds: float) -> float:
        """How long it must stay as it is. Nothing in a graph says which weights are its own, so only time can tell."""
        present = {path: identity for path, identity in self.members.items() if identity}
        if in_service and self.members != in_service.members:
            if any(in_service.members.get(path) == identity for path, identity in present.items()):
                return settle_seconds  # part of it is new, and the rest may follow
        return settle_seconds * _WHOLE_SET_SHARE if len(present) > 1 else 0


def file_set(
    path: Path, triton_folder: Path | None = None, settings: Iterable[Path] = (), problem: str | None = None
) -> FileSet:
    graph = identity_of(path)
    others = [int8_path(path)]
    with suppress(OSError):  # loading it will say why
        others += _weights_of(path, graph)
    members = {path: graph} | {other: identity_of(other) for other in others}
    everything = [*members.values(), *map(identity_of, settings), problem]
    stamp = int.from_bytes(hashlib.sha256(repr(everything).encode()).digest()[:6])  # exact as a double in a ledger
    return FileSet(path, triton_folder, members, stamp, problem)


def identity_of(path: Path) -> Identity:
    with suppress(OSError, ValueError):
        status = path.stat()
        return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    return None


@lru_cache(maxsize=4096)
def _weights_of(path: Path, _identity: Identity) -> list[Path]:
    """Each graph is read for this once."""
    return weights_files(path)
