"""How large an input may be. Each limit is checked before the memory for that input is taken."""

from dataclasses import dataclass

from cnnserve.errors import TooLargeError


@dataclass(frozen=True, slots=True)
class Limits:
    max_body_bytes: int = 64 * 2**20
    max_pixels: int = 100_000_000
    max_items: int = 1024
    max_samples: int = 20_000_000
    max_windows: int = 250_000


DEFAULT_LIMITS = Limits()


def require_within(count: float, limit: int, what: str, setting: str) -> None:
    if count > limit:
        raise TooLargeError(f"{count:,.0f} {what} is over the limit of {limit:,} ({setting})", "send less, or raise it")
