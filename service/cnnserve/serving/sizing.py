"""Sizes a worker's budget from its share of the memory, less what it holds at rest, and keeps that up to date."""

import asyncio

from cnnserve.memory import resident_memory, return_freed_memory, usable_memory
from cnnserve.serving.budget import Budget

_MIB = 2**20
_MOST_BY_DEFAULT = 1536 * _MIB  # with the bundled models, this keeps a worker under 2 GiB
_LEAST = 16 * _MIB
_SUPERVISOR = 40 * _MIB
_MARGIN = 40 * _MIB  # for small requests, connections, the networks' batches and what the allocator keeps
_WORTH_RETURNING = 16 * _MIB


def workers_share(workers: int, max_memory_bytes: int | None) -> int:
    share = (usable_memory() - (_SUPERVISOR if workers > 1 else 0)) // workers
    return min(share, max_memory_bytes or share)


class Sizing:
    def __init__(self, workers: int, max_memory_bytes: int | None) -> None:
        self.share = workers_share(workers, max_memory_bytes)
        self._most = max_memory_bytes or _MOST_BY_DEFAULT
        self._at_rest = resident_memory()
        self.budget = Budget(self._size())

    async def review(self) -> None:
        """Models come and go, and libraries grow with use."""
        budget = self.budget
        unclaimed, claimed = self._measure()
        if unclaimed > self._at_rest + _WORTH_RETURNING:
            await asyncio.to_thread(return_freed_memory)
            unclaimed, claimed = self._measure()
        if not claimed:
            self._at_rest = unclaimed
        budget.size = self._size()
        budget.stray = max(0, budget.size - max(_LEAST, self._room(unclaimed)))
        budget.wake()

    def _measure(self) -> tuple[int, int]:
        resident = resident_memory()
        claimed = self.budget.taken  # only the event loop gives any back, so this covers what was just measured
        return resident - claimed, claimed

    def _size(self) -> int:
        return max(_LEAST, min(self._most, self._room(self._at_rest)))

    def _room(self, in_use: int) -> int:
        return self.share - self.share // 32 - _MARGIN - in_use
