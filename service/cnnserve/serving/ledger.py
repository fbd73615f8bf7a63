"""Named numbers in memory that a server's workers share. Each has a ledger that it alone writes, and reads all.

Metrics and the agreement on reloads both go through here. So they need no file and no lock between processes, a count
is visible to every worker before its answer leaves, and it outlives a worker that is killed.
"""

import json
import logging
import mmap
import threading
from collections.abc import Iterable
from typing import Any

from cnnserve.logs import log

Key = tuple[str, ...]
Numbers = Any  # a memoryview of doubles, which is written in place

SHARED_BYTES = 3 * 2**20  # room for some 500 model versions. Sixteen fit in a container's 64 MiB of shared memory
_PRIVATE_BYTES = 64 * 2**20  # the system gives memory only to the pages that are used
_READ_BYTES = 2**16


class Ledger:
    """A quarter of the memory holds the numbers. The rest lists their keys, one line each, in the same order."""

    def __init__(self, shared_memory: Any = None) -> None:
        memory = memoryview(mmap.mmap(-1, _PRIVATE_BYTES) if shared_memory is None else shared_memory).cast("B")
        self._numbers, self._lines = memory[: len(memory) // 4].cast("d"), memory[len(memory) // 4 :]
        self._entries: dict[Key, Numbers] = {}
        self._gauges: list[Numbers] = []
        self._numbers_used = self._bytes_used = 0
        self._listing = threading.RLock()

    def counters(self, key: Key, count: int = 1) -> Numbers:
        """Numbers that a worker's replacement carries on from."""
        return self._entry(key, count, is_gauge=False)

    def gauges(self, key: Key, count: int = 1) -> Numbers:
        """Numbers that hold only while their worker lives."""
        return self._entry(key, count, is_gauge=True)

    def get(self, key: Key) -> Numbers | None:
        self._read_new_lines()
        return self._entries.get(key)

    def items(self) -> Iterable[tuple[Key, Numbers]]:
        self._read_new_lines()
        return list(self._entries.items())

    def clear_gauges(self) -> None:
        self._read_new_lines()
        for numbers in self._gauges:
            numbers[:] = _zeros(len(numbers))

    def _entry(self, key: Key, count: int, is_gauge: bool) -> Numbers:
        with self._listing:
            if (numbers := self.get(key)) is not None:
                return numbers
            line = json.dumps([count, int(is_gauge), *key], separators=(",", ":")).encode() + b"\n\0"
            end = self._bytes_used + len(line)
            if end > len(self._lines) or self._numbers_used + count > len(self._numbers) or len(line) > _READ_BYTES:
                log("no room for more metrics until a restart", logging.ERROR, series=key[:3])
                return self._entries.setdefault(key, _zeros(count))
            self._lines[self._bytes_used : end] = line
            return self.get(key)

    def _read_new_lines(self) -> None:
        with self._listing:
            while self._lines[self._bytes_used]:
                written = bytes(self._lines[self._bytes_used : self._bytes_used + _READ_BYTES]).partition(b"\0")[0]
                *whole_lines, _ = written.split(b"\n")
                if not whole_lines:  # it is being written, or its writer was killed in the act
                    return
                for line in whole_lines:
                    self._add(*json.loads(line))
                    self._bytes_used += len(line) + 1

    def _add(self, count: int, is_gauge: int, *key: str) -> None:
        numbers = self._entries[key] = self._numbers[self._numbers_used : self._numbers_used + count]
        self._numbers_used += count
        if is_gauge:
            self._gauges.append(numbers)


def _zeros(count: int) -> Numbers:
    return memoryview(bytearray(8 * count)).cast("d")
