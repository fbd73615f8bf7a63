"""One input after decoding and framing: one or more rows for the network."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

Positions = NDArray[np.int64]


class Rows(Protocol):
    def __len__(self) -> int: ...
    def __getitem__(self, rows: slice, /) -> NDArray[Any]: ...


@dataclass(frozen=True, slots=True)
class LazyRows:
    """Rows made on demand: all the windows of a long recording at once would be many times its size."""

    count: int
    make: Callable[[slice], NDArray[Any]]

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, rows: slice) -> NDArray[Any]:
        return self.make(rows)


@dataclass(frozen=True, slots=True)
class Gaps:
    """An ECG's stretches without a true beat, in the caller's own samples."""

    next_beats: Positions  # the row that follows each
    starts: Positions
    ends: Positions
    unreadable: NDArray[np.bool_]  # the others are pauses
    faint_beats: NDArray[np.bool_]  # by row: too small to be beats, and with no true one near


@dataclass(frozen=True, slots=True)
class Spans:
    """Where each row lies, in the caller's own samples."""

    starts: Positions
    ends: Positions
    samples: int
    peaks: Positions | None = None
    rate: float | None = None  # of the caller's samples, even where the model has no use for it
    hop: int | None = None  # between windows, in the model's samples
    gaps: Gaps | None = None


@dataclass(slots=True)
class Prepared:
    rows: Rows  # not yet normalised
    spans: Spans | None = None
    sample_rate: float | None = None  # the rate that the signal was taken to have
    whole: NDArray[Any] | None = None  # a long signal at the model's rate, channels first
    name: str = ""  # by which an error refers to the input
    top_k: int = 1

    def release(self) -> None:
        """Frees the rows once they are on their way to the network, keeping their count."""
        self.rows, self.whole = np.empty((len(self.rows), 0)), None


def all_rows(inputs: Sequence[Prepared]) -> Rows:
    return inputs[0].rows if len(inputs) == 1 else np.concatenate([each.rows[:] for each in inputs])
