"""A decoded signal, and choosing the model's channels from it."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cnnserve.card import Floats
from cnnserve.effort import reserve
from cnnserve.errors import BadInputError


@dataclass(slots=True)
class Signal:
    values: NDArray[Any]  # channels by samples
    rate: float | None = None
    names: tuple[str, ...] = ()  # one for each channel, or none
    rate_doubt: str | None = None  # why a time column gives no rate

    @property
    def nbytes(self) -> int:
        return self.values.nbytes


@dataclass(frozen=True, slots=True)
class Wanted:
    """Which of a file's channels to read. Readers hand it to `choose_columns` or `select_channels`."""

    count: int | None = None  # None takes any
    column: str | None = None  # the caller's choice


def from_array(array: NDArray[Any], channels: int | None) -> Signal:
    """The channel axis is the one that fits the model, or else the shorter."""
    if array.ndim != 1:
        array = np.atleast_1d(array.squeeze())
    if array.ndim == 1:
        return Signal(array[np.newaxis])
    if array.ndim > 2:
        raise BadInputError(f"an array of shape {array.shape} is not a signal, which has samples and channels only")
    rows, columns = array.shape
    return Signal(array if rows == channels or (columns != channels and rows <= columns) else array.T)


def choose_columns(names: dict[int, str], wanted: Wanted) -> list[int]:
    """`names` has each candidate's number and its name, which may be empty."""
    column, channels = wanted.column, wanted.count
    if column is None:
        chosen = list(names)
    else:
        whole_name = column.strip().casefold() in map(str.casefold, names.values())
        chosen = [_find_column(names, each.strip()) for each in ([column] if whole_name else column.split(",")[:4096])]
    if channels is None or len(chosen) == channels:
        return chosen
    takes = f"the model takes {channels} channel{'s' if channels > 1 else ''}"
    if len(names) < channels:
        raise BadInputError(f"{takes}, but the signal has {len(names)}")
    raise BadInputError(f"{takes}, not {len(chosen)}: choose with `column` from {_listed(names)}")


def _find_column(names: dict[int, str], wanted: str) -> int:
    found = [number for number, name in names.items() if name and name.casefold() == wanted.casefold()]
    found = found or [number for number in names if str(number) == wanted]
    if len(found) != 1:
        problem = "several columns are named" if found else "there is no column of values"
        raise BadInputError(f"{problem} {wanted[:40]!r}: choose from {_listed(names)}")
    return found[0]


def _listed(names: dict[int, str]) -> str:
    shown = [f"{number} ({name[:40]})" if name else str(number) for number, name in list(names.items())[:20]]
    return ", ".join(shown) + (f" and {len(names) - 20} more" if len(names) > 20 else "")


def select_channels(signal: Signal, wanted: Wanted) -> Signal:
    count = len(signal.values)
    if wanted.column is None and wanted.count in (count, None):
        return signal
    names = dict(enumerate(signal.names)) or dict.fromkeys(range(count), "")
    chosen = choose_columns(names, wanted)
    reserve(len(chosen) * signal.values.shape[1] * signal.values.itemsize)
    return replace(signal, values=signal.values[chosen], names=tuple(names[number] for number in chosen))


@np.errstate(over="ignore", invalid="ignore")
def finite_floats(values: NDArray[Any]) -> Floats:
    is_copied = values.dtype != np.float32 or not values.flags.c_contiguous
    reserve(values.size * (5 if is_copied else 1))
    floats = values.astype(np.float32, order="C", copy=False)
    if np.count_nonzero(finite := np.isfinite(floats)) < finite.size:  # twice as quick as all() on one window
        sample, channel = divmod(int(finite.T.argmin()), len(values))
        place = f"sample {sample}" + (f" of channel {channel}" if len(values) > 1 else "")
        raise BadInputError(f"{place} is {values[channel, sample]} (counting from 0): values must be finite in float32")
    return floats
