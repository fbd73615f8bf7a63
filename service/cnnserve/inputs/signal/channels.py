"""A decoded signal, and choosing the model's channels from it."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cnnserve.arrays import Floats
from cnnserve.effort import reserve
from cnnserve.errors import BadInputError
from cnnserve.inputs.signal.names import are_unnamed, columns_called, is_by_number, listed, match_each, why_unmatched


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
    names: tuple[str, ...] = ()  # the model's, as its card has them
    any_lone_channel: bool = False
    length: int | None = None  # of the model's window
    mix_down: bool = False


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
    if wanted.column is None and wanted.names:
        return _by_models_names(names, wanted)
    chosen = _counted(list(names) if wanted.column is None else columns_called(names, wanted.column), names, wanted)
    if wanted.names and not is_by_number(wanted.column or ""):  # numbers are how a caller overrules the names
        return match_each({number: names[number] for number in chosen}, wanted.names) or chosen
    return chosen


def _by_models_names(names: dict[int, str], wanted: Wanted) -> list[int]:
    if matched := match_each(names, wanted.names):
        return matched
    if are_unnamed(names.values()) or (wanted.any_lone_channel and len(names) == 1):
        return _counted(list(names), names, wanted)
    advice = "rename them, or choose with `column` in the model's order"
    problem = f"the model takes {_channels(wanted)}, but {why_unmatched(names, wanted.names)} among {listed(names)}"
    if len(names) < len(wanted.names):
        raise BadInputError(problem)
    raise BadInputError(f"{problem}: {advice}", columns=names)


def _counted(chosen: list[int], names: dict[int, str], wanted: Wanted) -> list[int]:
    if wanted.count is None or len(chosen) == wanted.count:
        return chosen
    takes = f"the model takes {_channels(wanted)}"
    if len(names) < wanted.count:
        raise BadInputError(f"{takes}, but the signal has {len(names)}")
    raise BadInputError(f"{takes}, not {len(chosen)}: choose with `column` from {listed(names)}", columns=names)


def _channels(wanted: Wanted) -> str:
    named = f" ({', '.join(wanted.names[:20])}{', ...' * (len(wanted.names) > 20)})" if wanted.names else ""
    return f"{wanted.count} channel{'' if wanted.count == 1 else 's'}{named}"


def select_channels(signal: Signal, wanted: Wanted) -> Signal:
    count = len(signal.values)
    if wanted.mix_down and count == 2 and wanted.column is None and not signal.names:
        reserve(4 * signal.values.shape[1])
        return replace(signal, values=signal.values.mean(axis=0, dtype=np.float32, keepdims=True))
    if wanted.column is None and wanted.count in (count, None) and not (wanted.names and signal.names):
        return signal
    names = dict(enumerate(signal.names)) or dict.fromkeys(range(count), "")
    chosen = choose_columns(names, wanted)
    reserve(len(chosen) * signal.values.shape[1] * signal.values.itemsize)
    return replace(signal, values=signal.values[chosen], names=tuple(names[number] for number in chosen))


@np.errstate(over="ignore", invalid="ignore")
def finite_floats(values: NDArray[Any]) -> Floats:
    """Without the NaN padding that series of different lengths are stored with."""
    is_copied = values.dtype != np.float32 or not values.flags.c_contiguous
    reserve(values.size * (5 if is_copied else 1))
    floats = values.astype(np.float32, order="C", copy=False)
    if np.count_nonzero(finite := np.isfinite(floats)) == finite.size:  # twice as quick as all() on one window
        return floats
    reserve(3 * values.size)
    sample = int(finite.all(axis=0).argmin())
    if sample and np.isnan(floats[:, sample:]).all():
        return floats[:, :sample]
    channel = int(finite[:, sample].argmin())
    place = f"sample {sample}" + (f" of channel {channel}" if len(values) > 1 else "")
    raise BadInputError(f"{place} is {values[channel, sample]} (counting from 0): values must be finite in float32")
