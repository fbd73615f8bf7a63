"""A labelled data set as found, before preprocessing."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from cnnserve.inputs.sources import Source

Integers = NDArray[np.int64]
Kind = Literal["image", "signal"]
Role = Literal["train", "validation", "test"]

_ROLES: dict[str, Role] = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}


@dataclass(frozen=True)
class DataOptions:
    label_column: str | None = None
    group_column: str | None = None
    column: str | None = None
    sample_rate: float | None = None


@dataclass(frozen=True)
class Beats:
    peaks: Integers
    labels: list[str]


@dataclass(frozen=True)
class Part:
    """Files, or arrays: pixels with channels last, or signals."""

    items: Sequence[Source] | NDArray[Any]
    labels: Sequence[str]
    groups: Sequence[str] | None = None  # items of one group stay on one side of the split; default: each alone
    beats: Sequence[Beats] | None = None  # for ECG records, whose labels belong to their beats


@dataclass(frozen=True)
class Dataset:
    name: str
    kind: Kind
    parts: dict[Role, Part]
    classes: Sequence[str] | None = None  # in the makers' order
    credit: str | None = None

    def class_names(self) -> list[str]:
        return list(self.classes or in_natural_order(set(self.parts["train"].labels)))


def role_named(name: str) -> Role | None:
    """The part that a name like `val`, `ECG200_TRAIN` or `x_test` stands for."""
    return next((_ROLES[word] for word in reversed(re.split(r"[^a-z]+", name.lower())) if word in _ROLES), None)


def in_natural_order(labels: Iterable[str]) -> list[str]:
    return sorted(
        labels, key=lambda label: (0, int(label), label) if re.fullmatch(r"-?\d{1,18}", label) else (1, 0, label)
    )


def label_text(value: object) -> str:
    """A class number that was saved as a float, such as 1.0000000e+00, is still the label 1."""
    text = (value.decode() if isinstance(value, bytes) else str(value)).strip()
    return (
        str(int(float(text.replace(",", "."))))
        if re.fullmatch(r"[-+]?\d[.,]\d+e\+\d\d|[-+]?\d+[.,]0+", text, re.I)
        and float(text.replace(",", ".")).is_integer()
        else text
    )
