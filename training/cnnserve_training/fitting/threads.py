"""Sharing cores: between jobs of our own, and with other programs."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Self

import psutil
import torch

_LOOK_EVERY = 0.25  # seconds
_CROWDED, _CLEAR = 0.15, 0.03  # shares of the time that our threads wait for a core
_ELEMENTS_FOR_A_THREAD = 32_768  # below this, torch does not share out an operation


class Workers:
    """Runs jobs side by side, each with its share of torch's threads.

    Small networks gain far more from that than from splitting each operation, and none waits on a busy core's thread.
    """

    def __init__(self, jobs: int) -> None:
        self._threads = torch.get_num_threads()
        self._count = max(1, min(jobs, self._threads))
        self._pool = ThreadPoolExecutor(self._count) if self._count > 1 else None
        self._stopping = threading.Event()

    def __enter__(self) -> Self:
        if self._pool:
            torch.set_num_threads(self._threads // self._count)
        return self

    def __exit__(self, *_: object) -> None:
        if self._pool:
            self._stopping.set()
            self._pool.shutdown(cancel_futures=True)
            torch.set_num_threads(self._threads)

    def stop_if_asked(self) -> None:
        """A long job calls this often, so that Ctrl-C or another job's error need not wait for it."""
        if self._stopping.is_set():
            raise KeyboardInterrupt

    def map[Job, Outcome](self, work: Callable[[Job], Outcome], jobs: Iterable[Job]) -> list[Outcome]:
        return list(self._pool.map(work, jobs) if self._pool else map(work, jobs))


@contextmanager
def yielding_when_crowded() -> Iterator[None]:
    """While other programs want our cores, torch's threads sleep between operations and do not spin.

    A spinning thread uses up its turn on a core, and then holds up all the others. Results do not change.
    """
    done = threading.Event()
    watcher = threading.Thread(target=_watch, args=(done,), daemon=True)
    watcher.start()
    try:
        yield
    finally:
        done.set()
        watcher.join()


def _watch(done: threading.Event) -> None:
    shares = _waiting_shares(done)
    for share in shares:
        if share > _CROWDED:
            with _idle_team():
                next((later for later in shares if later < _CLEAR), None)


def _waiting_shares(done: threading.Event) -> Iterator[float]:
    before = time.monotonic(), _seconds_waited()
    while not done.wait(_LOOK_EVERY):
        now = time.monotonic(), _seconds_waited()
        yield (now[1] - before[1]) / (now[0] - before[0])
        before = now


def _seconds_waited() -> float:
    """By this process's threads, ready to run but without a core. Only Linux tells."""
    nanoseconds = 0
    for file in Path("/proc/self/task").glob("*/schedstat"):
        with suppress(OSError):  # the thread has ended
            nanoseconds += int(file.read_text().split()[1])
    return nanoseconds / 1e9


@contextmanager
def _idle_team() -> Iterator[None]:
    """OpenMP reads its wait policy once, as torch loads. But it stops spinning when it has more threads than CPUs."""
    released = threading.Event()

    def hold_a_team() -> None:
        torch.zeros(_ELEMENTS_FOR_A_THREAD * (threads + 1)).add_(1)
        released.wait()

    threads, cpus = torch.get_num_threads(), psutil.cpu_count() or 1
    holders = [threading.Thread(target=hold_a_team, daemon=True) for _ in range(cpus // max(1, threads - 1))]
    for holder in holders:
        holder.start()
    try:
        yield
    finally:
        released.set()
        for holder in holders:
            holder.join()
