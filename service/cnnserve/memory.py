"""How much memory this process may have, and making glibc give back what has been freed."""

import ctypes
import platform
from contextlib import suppress
from pathlib import Path

import psutil

from cnnserve.cgroups import CGROUPS, MEMBERSHIP, own_groups

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8  # mallopt(3)
_LARGEST_REUSED_BLOCK = 8 * 2**20

_glibc = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def usable_memory(cgroups: Path = CGROUPS, membership: Path = MEMBERSHIP) -> int:
    """In bytes: the machine's, or the lowest limit of the cgroups that this process is in."""
    lowest: int = psutil.virtual_memory().total
    for controller, file in (("", "memory.max"), ("", "memory.high"), ("memory", "memory.limit_in_bytes")):
        for group in own_groups(controller, cgroups, membership):
            with suppress(OSError, ValueError):  # absent, or "max"
                lowest = min(lowest, int((group / file).read_text()))
    return lowest


def resident_memory() -> int:
    return int(psutil.Process().memory_info().rss)


def bound_freed_memory() -> None:
    """Left alone, glibc keeps up to 64 MiB for each thread, or so little that each batch faults its pages in anew."""
    if _glibc:
        _glibc.mallopt(_M_ARENA_MAX, 2)
        _glibc.mallopt(_M_MMAP_THRESHOLD, _LARGEST_REUSED_BLOCK)
        _glibc.mallopt(_M_TRIM_THRESHOLD, 2 * _LARGEST_REUSED_BLOCK)


def return_freed_memory() -> None:
    if _glibc:
        _glibc.malloc_trim(0)
