"""Where captured inputs lie: within a bound that all workers share, under names that no caller chooses."""

import hashlib
import os
import time
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

from cnnserve.errors import UsageError
from cnnserve.files import ANSWER_SUFFIX, UNSORTED_CAPTURES, write_atomically

_BLOCK = 4096  # what the smallest file takes of a disk
_RECOUNT_SECONDS = 10  # while it is full, to notice files that were moved out
_PRIVATE_FOLDER, _PRIVATE_FILE = 0o700, 0o600


class CaptureFolder:
    def __init__(self, folder: Path, most_bytes: int) -> None:
        self._folder, self._most_bytes = folder, most_bytes
        self._count = folder / ".bytes-used"
        self._lock = FileLock(folder / ".lock", mode=_PRIVATE_FILE)
        self._counted_at: float | None = None
        try:
            folder.mkdir(_PRIVATE_FOLDER, parents=True, exist_ok=True)
        except OSError as error:
            raise UsageError(f"the capture folder {folder} cannot be made: {error.strerror}") from error
        if not os.access(folder, os.W_OK | os.X_OK):
            raise UsageError(f"the capture folder {folder} cannot be written by this user")

    def keep(self, model: str, content: bytes, suffix: str, answer: bytes) -> bool:
        """False if there is no room. The same input again takes none, and has its answer replaced."""
        own, name = self._folder / model / UNSORTED_CAPTURES, hashlib.sha256(content).hexdigest()[:24]
        for folder in (self._folder, own.parent, own):  # someone may have moved any of them away
            folder.mkdir(_PRIVATE_FOLDER, exist_ok=True)
        file, answer_file = own / f"{name}{suffix}", own / f"{name}{ANSWER_SUFFIX}"
        with self._lock:
            if not file.exists():
                if not self._take(_on_disk(len(content)) + _on_disk(len(answer))):
                    return False
                _write_privately(file, content)
            _write_privately(answer_file, answer)
        return True

    def _take(self, size: int) -> bool:
        used = int(self._count.read_bytes() or self._most_bytes) if self._count.exists() else None
        may_be_less = self._counted_at is None or time.monotonic() - self._counted_at > _RECOUNT_SECONDS
        if used is None or self._counted_at is None or (may_be_less and used + size > self._most_bytes):
            used, self._counted_at = self._measure() + _BLOCK, time.monotonic()
        fits = used + size <= self._most_bytes
        _write_privately(self._count, b"%d" % (used + size * fits))
        return fits

    def _measure(self) -> int:
        total = 0
        for root, _, names in os.walk(self._folder):
            for name in names:
                with suppress(OSError):  # it was moved meanwhile
                    total += _on_disk(Path(root, name).lstat().st_size)
        return total


def _write_privately(path: Path, content: bytes) -> None:
    write_atomically(path, content, _PRIVATE_FILE, durable=False)


def _on_disk(size: int) -> int:
    return -(-size // _BLOCK) * _BLOCK
