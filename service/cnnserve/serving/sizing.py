"""Sizes a worker's budget from its share of the memory, and keeps that up to date."""

import asyncio

from cnnserve.memory import return_freed_memory, usable_memory
from cnnserve.serving.budget import Budget

_MIB = 2**20
_MOST_BY_DEFAULT = 1536 * _MIB  # with the bundled models, this keeps a worker under 2 GiB
_SUPERVISOR = 40 * _MIB
_MARGIN = 40 * _MIB  # for small requests, connections, the networks' batches and what the allocator keeps
_WORTH_RETURNING = 16 * _MIB


class Sizing:
    def __init__(self, workers: int, max_memory_bytes: int | None) -> None:
        share = (usable_memory() - (_SUPERVISOR if workers > 1 else 0)) // workers
        share = min(share, max_memory_bytes or share)
        self.budget = Budget(most=max_memory_bytes or _MOST_BY_DEFAULT, ceiling=share - share // 32 - _MARGIN)
        self._after_returning = self.budget.unclaimed()

    async def review(self) -> None:
        if self.budget.unclaimed() > self._after_returning + _WORTH_RETURNING:
            await asyncio.to_thread(return_freed_memory)
            self._after_returning = max(self._after_returning, self.budget.unclaimed())
        elif not self.budget.taken:
            self._after_returning = min(self._after_returning, self.budget.unclaimed())
        self.budget.resize()
