"""One worker's memory for requests: their bodies, their decoding, and their answers until these are read.

A request never waits with half-done work in hand, which could deadlock. If a step needs more than is free, the step is
dropped, and is taken again from its start once that much has been set aside for it.
"""

import asyncio
import threading
import traceback
from collections.abc import Awaitable, Callable
from itertools import count

from cnnserve import effort
from cnnserve.errors import OverloadedError, TooLargeError
from cnnserve.memory import resident_memory

_PATIENCE_SECONDS = 30
_LEAST_BYTES = 16 * 2**20
_FULL = "the server's memory is taken by other requests: try again shortly"


class Budget:
    """Large claims are met in order of age, and leave an eighth to small ones, so that neither kind starves."""

    def __init__(self, most: int, ceiling: int) -> None:
        """It has `most` bytes, or what the process's own memory leaves of `ceiling`."""
        self._most, self._ceiling = most, ceiling
        self.size = most
        self._at_rest = 0  # what the process held when nothing was last claimed
        self._shortfall = 0  # the part of `size` that has gone to unclaimed growth while steps were running
        self.taken = 0
        self.waiting: list[Claim] = []  # the oldest first
        self._claims: set[Claim] = set()  # those that have any
        self._lock = threading.RLock()  # decoders reserve from their threads
        self._numbers = count()
        self.resize()

    @property
    def largest(self) -> int:
        """The most that one request can have."""
        return self.size - self.size // 8

    def claim(self) -> Claim:
        return Claim(self, next(self._numbers))

    def unclaimed(self) -> int:
        """What the process holds beyond all claims, or less: a claim that is only partly used hides some."""
        return resident_memory() - self.taken

    def resize(self) -> None:
        """Models come and go, and libraries grow with use."""
        with self._lock:
            if not self.taken:
                self._at_rest = self.unclaimed()
            if all(claim.total == claim.held for claim in self._claims):
                self.size, self._shortfall = self._room(), 0
            else:
                self._note_growth()
        self.wake()

    def require_possible(self, total: int) -> None:
        if total > self.largest:
            raise TooLargeError(
                f"it needs about {total >> 20:,} MiB of memory, and a worker has {self.largest >> 20:,} MiB for one "
                "request: send less, or give the server more memory (max_memory_bytes)"
            )

    def take(self, claim: Claim, more: int, for_work: bool) -> bool:
        with self._lock:
            if fits := self._fits(claim, more, for_work):
                self._claims.add(claim)
                self.taken += more
                claim.total += more
            return fits

    def set_total(self, claim: Claim, total: int) -> None:
        with self._lock:
            freed, claim.total = claim.total - total, total
            self.taken -= freed
            if total:
                self._claims.add(claim)
            else:
                self._claims.discard(claim)
        if self.waiting and not self._is_small(freed):  # before it is handed on, see what is really free
            self._note_growth()
        self.wake()

    def wake(self) -> None:
        with self._lock:
            for claim in self.waiting.copy():
                no_longer_possible = claim.held + claim.wanted > self.largest  # its next attempt will say so
                if no_longer_possible or self.take(claim, claim.wanted, for_work=True):
                    self.waiting.remove(claim)
                    claim.granted.set()

    async def wait_for(self, claim: Claim) -> None:
        """Until it has what it wants."""
        with self._lock:
            if not self._could_all_be_served([*self.waiting, claim]):
                raise OverloadedError(_FULL)
            claim.granted.clear()
            self.waiting = sorted([*self.waiting, claim], key=lambda each: each.number)
        try:
            self.wake()
            async with asyncio.timeout(_PATIENCE_SECONDS):
                await claim.granted.wait()
        except TimeoutError:
            raise OverloadedError(_FULL) from None
        finally:
            with self._lock:
                self.waiting = [each for each in self.waiting if each is not claim]

    def _room(self) -> int:
        return max(_LEAST_BYTES, min(self._most, self._ceiling - max(self._at_rest, self.unclaimed())))

    def _note_growth(self) -> None:
        self._shortfall = max(self._shortfall, self.size - self._room())

    def _fits(self, claim: Claim, more: int, for_work: bool) -> bool:
        if not self.waiting and self.taken + more + self._shortfall <= self.largest:
            return True
        if self.taken + more + self._shortfall > self.size:
            return False
        is_small = self._is_small(claim.total + more)
        its_kind = [each for each in self._claims if each is not claim and self._is_small(each.total) == is_small]
        its_kind_would_have = sum(each.total for each in its_kind) + claim.total + more
        rivals = [each for each in self.waiting if self._is_small(each.total + each.wanted) == is_small]
        if for_work and rivals and rivals[0].number < claim.number:
            return False
        if is_small:
            large_ones_wait = len(rivals) < len(self.waiting)
            return not large_ones_wait or its_kind_would_have <= self.size - self.largest
        if not for_work and rivals:  # a stream of uploads must not keep the oldest waiting
            held = sum(each.held for each in self._claims)
            if held + more + rivals[0].wanted > self.largest:
                return False
        return its_kind_would_have <= self.largest

    def _is_small(self, total: int) -> bool:
        return total <= self.size // 16

    def _could_all_be_served(self, waiting: list[Claim]) -> bool:
        """Those who wait go on holding their bodies."""
        return sum(each.held for each in waiting) + max(each.wanted for each in waiting) <= self.largest


class Claim:
    """One request's part of the budget."""

    def __init__(self, budget: Budget, number: int) -> None:
        self._budget, self.number = budget, number
        self.total = 0  # taken from the budget: what is held, and the most that the running step has needed
        self.held = 0  # its body, and what finished steps have left
        self.wanted = 0  # by a step that was dropped
        self.granted = asyncio.Event()
        self._kept = self._reserved = 0  # by the running step

    def hold(self, size: int) -> None:
        """For what cannot be dropped and made again, and so cannot wait."""
        self._budget.require_possible(self.held + size)
        if not self._budget.take(self, size, for_work=False):
            raise OverloadedError(_FULL)
        self.held += size

    def hold_only(self, size: int) -> None:
        """For memory that is already in use."""
        self.held = size
        self._budget.set_total(self, size)

    async def run[T, *Arguments](self, step: Callable[[*Arguments], Awaitable[T]], *arguments: *Arguments) -> T:
        """Takes a step that reserves memory, waiting for that if need be. What the step keeps stays held."""
        while True:
            last_wanted, self.wanted = self.wanted, 0
            try:
                return await self.attempt(step, *arguments)
            except OverloadedError:
                if not self.wanted:
                    raise
            # Half as much again each time, so that a request of many inputs does not start over for each of them.
            generous = min(last_wanted * 3 // 2, self._budget.largest * 7 // 8 - self.held)
            self.wanted = max(self.wanted, generous)
            await self._budget.wait_for(self)

    async def attempt[T, *Arguments](self, step: Callable[[*Arguments], Awaitable[T]], *arguments: *Arguments) -> T:
        """Like `run`, but raises OverloadedError instead of waiting."""
        self._kept = self._reserved = 0
        token = effort.account.set(self)
        try:
            outcome = await step(*arguments)
            self.held += self._kept
            return outcome
        except Exception as error:
            _let_go(error)
            raise
        finally:
            effort.account.reset(token)
            self.hold_only(self.held)

    def reserve(self, size: int) -> None:
        needed = self._kept + self._reserved + size
        if (more := self.held + needed - self.total) > 0:
            self._budget.require_possible(self.held + needed)
            if not self._budget.take(self, more, for_work=True):
                self.wanted = needed
                raise OverloadedError(_FULL)
        self._reserved += size

    def keep(self, size: int) -> None:
        self._reserved = 0
        self.reserve(size)
        self._kept, self._reserved = self._kept + size, 0


def _let_go(error: BaseException | None) -> None:
    """Through their frames, an error and its causes hold all that was being decoded."""
    while error:
        traceback.clear_frames(error.__traceback__)
        error = error.__cause__ or error.__context__
