"""Parallel work on a stream of any length."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future


def in_order[Job, Done](pool: Executor, work: Callable[[Job], Done], jobs: Iterable[Job], ahead: int) -> Iterator[Done]:
    """Like Executor.map, which would take all the jobs at once."""
    running: deque[Future[Done]] = deque()
    for job in jobs:
        running.append(pool.submit(work, job))
        if len(running) > ahead:
            yield running.popleft().result()
    while running:
        yield running.popleft().result()
