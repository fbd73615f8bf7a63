"""How code that reads an input declares what it is about to spend. Outside a server, these calls do nothing.

They reach the request through its context, so that no decoder has to know of requests or to hand anything down.
"""

from contextvars import ContextVar
from typing import Protocol

from cnnserve.errors import TooLargeError

_MOST_HURRIED_STEPS = 2500  # a few milliseconds


class Account(Protocol):
    def reserve(self, size: int) -> None: ...
    def keep(self, size: int) -> None: ...


account: ContextVar[Account | None] = ContextVar("account", default=None)
hurried: ContextVar[bool] = ContextVar("hurried", default=False)  # on an event loop


def reserve(size: int) -> None:
    """Call it before allocating `size` more bytes. It raises a CnnserveError if they cannot be had."""
    if current := account.get():
        current.reserve(size)


def keep(size: int) -> None:
    """All that was reserved is free again, apart from `size` bytes that stay until the request is answered."""
    if current := account.get():
        current.keep(size)


def require_time_for(steps: int) -> None:
    """Call it before a loop in Python whose length the input decides."""
    if steps > _MOST_HURRIED_STEPS and hurried.get():
        raise TooLargeError("this input needs a thread")
