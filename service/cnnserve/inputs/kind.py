"""What each kind of input must offer. Outside this package, no serving code asks which kind a model takes."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, Literal

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from cnnserve.arrays import Floats
from cnnserve.card import InputSpec
from cnnserve.errors import BadRequestError
from cnnserve.inputs.options import Options
from cnnserve.inputs.prepared import Prepared
from cnnserve.inputs.sources import Source
from cnnserve.limits import Limits


class InputKind(ABC):
    medium: ClassVar[Literal["image", "signal"]]  # what its files hold
    row_type: ClassVar[type[np.generic]]  # of prepared rows
    can_be_quick: ClassVar[bool] = True  # whether a small input is prepared within about a millisecond
    idle_options: ClassVar[tuple[str, ...]] = ()  # those that could have no effect on it

    def __init__(self, spec: InputSpec) -> None:
        self.spec = spec

    @abstractmethod
    def prepare(self, source: Source, options: Options, limits: Limits) -> Prepared:
        """Decodes one input, and frames or cuts it into rows of the card's shape."""

    @abstractmethod
    def normalize(self, rows: NDArray[Any]) -> Floats:
        """A batch of prepared rows as the network's input. The rows are left unchanged."""

    def refuse_idle_options(self, options: Options) -> None:
        for name in self.idle_options:
            if getattr(options, name) is not None:
                raise BadRequestError(
                    f"`{name}` does not apply to a model whose input is {self.spec.kind!r}: leave it out"
                )

    def blank_rows(self, rows: NDArray[Any]) -> NDArray[np.bool_] | None:
        """Marks the rows that hold nothing to classify. None if there are none."""
        return None

    def flat_rows(self, rows: NDArray[Any]) -> NDArray[np.bool_] | None:
        """Marks the rows in which each channel has one value throughout. None if there are none."""
        some_places = rows[..., :: rows.shape[-1] // 4 or 1].reshape(*rows.shape[:2], -1)  # they settle most rows
        flat = np.logical_and.reduce(some_places == some_places[..., :1], axis=(1, 2))
        if not flat.any():
            return None
        by_channel = rows[flat].reshape(-1, rows.shape[1], rows[0, 0].size)
        flat[flat] = (by_channel.min(axis=2) == by_channel.max(axis=2)).all(axis=1)
        return np.asarray(flat)

    def most_values(self, limits: Limits) -> int:
        """How many numbers one file may hold."""
        return limits.max_samples

    @abstractmethod
    def from_array(self, array: NDArray[Any]) -> Source:
        """An array of real numbers that a Python program passed as one input."""

    @abstractmethod
    def viewable(self, row: NDArray[Any]) -> Image.Image | NDArray[Any]:
        """A prepared row as a person would look at it: a picture, or traces by channel."""
