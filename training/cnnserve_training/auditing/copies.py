"""Which inputs of a data set are copies of one another."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cnnserve.arrays import Floats, Integers
from cnnserve_training.auditing.neighbours import nearest
from cnnserve_training.auditing.sketches import Sketches, sketch_all
from cnnserve_training.data.dataset import DataOptions, Dataset, Role
from cnnserve_training.main_axes import main_axes

_ROWS_FOR_AXES, _AXES, _ROWS_AT_ONCE = 4000, 192, 4096
_KEPT_SPREAD = 0.01  # of the whole: what is common to many inputs is shrunk to about this
_NEIGHBOURS = 16  # the last of them shows how alike different inputs are thereabouts
# A near copy is at least this alike, and within this share of that neighbour's distance. Different things can be
# nearly the same in a few pixels, and more so as series.
_OF_PICTURES, _OF_TINY_PICTURES, _OF_SIGNALS = (0.8, 0.3), (0.92, 0.15), (0.999, 0.002)
_TINY = 64 * 64  # pixels


@dataclass(frozen=True)
class Copies:
    """For each item of each part in turn. Items that are copies share a number."""

    dataset: Dataset
    exact: Integers
    near: Integers  # exact copies, and copies of copies, are near too
    problems: dict[int, str]  # why an item cannot be read

    @cached_property
    def roles(self) -> NDArray[Any]:
        return np.repeat(list(self.dataset.parts), [len(part.items) for part in self.dataset.parts.values()])

    @cached_property
    def labels(self) -> NDArray[Any]:
        return np.array([label for part in self.dataset.parts.values() for label in part.labels], object)

    def of(self, role: Role) -> Integers:
        return np.flatnonzero(self.roles == role)

    def place_of(self, item: int) -> tuple[Role, int]:
        for role, part in self.dataset.parts.items():
            if item < len(part.items):
                return role, item
            item -= len(part.items)
        raise IndexError(item)

    def name_of(self, item: int) -> str:
        role, index = self.place_of(item)
        part = self.dataset.parts[role]
        return f"{role} {name}" if (name := part.name_of(index)).startswith("example ") else name


def find_copies(dataset: Dataset, options: DataOptions) -> Copies:
    sketches = sketch_all(list(dataset.parts.values()), dataset.kind, options)
    first_with: dict[bytes, int] = {}
    exact = np.array(
        [item if own is None else first_with.setdefault(own, item) for item, own in enumerate(sketches.digests)]
    )
    return Copies(dataset, exact, connected(exact, *_near_pairs(sketches, exact, dataset.kind)), sketches.problems)


def connected(numbers: Integers, ones: Integers, others: Integers) -> Integers:
    """Gives items one number if they had one, or if a chain of these pairs of items joins them."""
    merged = np.arange(numbers.max() + 1)
    ones, others = numbers[ones], numbers[others]
    while (merged[ones] != merged[others]).any():
        lower = np.minimum(merged[ones], merged[others])
        for side in (merged[ones], merged[others]):
            np.minimum.at(merged, side, lower)
        while (merged[merged] != merged).any():
            merged = merged[merged]
    return merged[numbers]


def _near_pairs(sketches: Sketches, exact: Integers, kind: str) -> tuple[Integers, Integers]:
    items = np.flatnonzero((exact == np.arange(len(exact))) & sketches.values.any(axis=1))
    if len(items) < 3:
        return items[:0], items[:0]
    others, likeness = nearest(_details(sketches.values, items), int(np.clip(len(items) // 3, 2, _NEIGHBOURS)))
    is_tiny = np.median(sketches.sizes[items]) <= _TINY
    least, share = _OF_SIGNALS if kind == "signal" else _OF_TINY_PICTURES if is_tiny else _OF_PICTURES
    is_far_nearer = 1 - likeness < share * (1 - likeness[:, -1:])
    rows, places = np.nonzero((likeness >= least) & is_far_nearer)
    return items[rows], items[others[rows, places]]


def _details(sketches: NDArray[np.float16], items: Integers) -> Floats:
    """Unit vectors of what sets each apart: all sevens share a stroke, but only copies share its wobble."""
    sample = sketches[np.random.default_rng(0).permutation(items)[:_ROWS_FOR_AXES]].astype(np.float32)
    mean = sample.mean(axis=0)
    sample -= mean
    axes = main_axes(sample, min(_AXES, len(sample)))
    along = sample @ axes
    spreads, turn = np.linalg.eigh(along.T @ along / len(sample))
    whitening = (axes @ turn / np.sqrt(spreads.clip(min=0) + _KEPT_SPREAD * spreads.sum() + 1e-12)).astype(np.float32)
    parts = (items[start : start + _ROWS_AT_ONCE] for start in range(0, len(items), _ROWS_AT_ONCE))
    details = np.concatenate([(sketches[part] - mean) @ whitening for part in parts])
    return np.asarray(details / np.linalg.norm(details, axis=1, keepdims=True).clip(min=1e-12))
