"""A labelled data set as found, before preprocessing."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import ConfigDict, Field

from cnnserve.arrays import Integers, Marks
from cnnserve.card import Strict
from cnnserve.errors import UsageError
from cnnserve.inputs.options import Options
from cnnserve.inputs.sources import Source
from cnnserve_training.options import refuse_given

BETWEEN_LABELS = "\x1f"  # in the label of an input that has several. Alone, it stands for none

Kind = Literal["image", "signal"]
Role = Literal["train", "validation", "test"]

_ROLES: dict[str, Role] = {
    **dict.fromkeys(("train", "training", "trainset"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "valset", "dev"), "validation"),
    **dict.fromkeys(("test", "testing", "testset"), "test"),
}
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_NOT_IN_FOLDER_NAMES, _BETWEEN_WORDS = re.compile(r"[/\\:]"), re.compile(r"[\W_]")
_WHOLE_NUMBER = re.compile(r"-?\d{1,18}")
_FLOAT = re.compile(r"[-+]?\d[.,]\d+e\+\d\d|[-+]?\d+[.,]0+", re.I)  # as programs write whole numbers


class DataOptions(Strict):
    """How to read a data set, where it does not tell."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    kind: Kind | None = None
    label_column: str | None = None
    group_column: str | None = None
    file_column: str | None = None
    name_pattern: str | None = None
    column: str | None = None
    multi_label: bool | None = None
    sample_rate: Annotated[float, Field(ge=1e-6, le=1e12)] | None = None

    def for_inputs(self) -> Options:
        """Those that `predict` has too."""
        return Options(column=self.column, sample_rate=self.sample_rate)

    def refuse_table_options(self) -> None:
        refuse_given("the data is not a table", label_column=self.label_column, group_column=self.group_column)

    def refuse_file_options(self) -> None:
        refuse_given("the data is not a folder of files", file_column=self.file_column, name_pattern=self.name_pattern)

    @property
    def asks_for_groups(self) -> bool:
        return self.group_column is not None or "{group}" in (self.name_pattern or "")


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
    argument: str | None = None  # its name, if a program passed the items
    numbers: Integers | None = None  # of the items in the part that this is a sample of
    multi_label: bool = False
    places: Sequence[str] | None = None  # where in a file each item lies

    def name_of(self, index: int) -> str:
        if isinstance(self.items, list) and isinstance(self.items[index], Path):
            return str(self.items[index])
        number = index if self.numbers is None else self.numbers[index]
        if self.places:
            return self.places[number]
        return f"{self.argument}[{number}]" if self.argument else f"example {number}"

    def only(self, kept: Integers) -> Part:
        """Its items keep their names."""

        def of(values: Sequence[Any] | NDArray[Any] | None) -> Any:
            if values is None or isinstance(values, np.ndarray):
                return values if values is None else values[kept]
            return [values[index] for index in kept.tolist()]

        numbers = kept if self.numbers is None else self.numbers[kept]
        own = {name: of(getattr(self, name)) for name in ("items", "labels", "groups", "beats")}
        return replace(self, numbers=numbers, **own)

    def group_numbers(self) -> Integers:
        return np.unique(self.groups, return_inverse=True)[1] if self.groups else np.arange(len(self.items))

    def label_counts(self) -> Counter[str]:
        return Counter(name for label in self.labels for name in labels_in(label))


@dataclass(frozen=True)
class Dataset:
    name: str
    kind: Kind
    parts: dict[Role, Part]
    classes: Sequence[str] | None = None  # in the makers' order
    credit: str | None = None
    advice: str | None = None  # another way to read it, in case these classes are not the ones meant

    def class_names(self) -> list[str]:
        return list(self.classes or in_natural_order(set(self.parts["train"].label_counts())))

    @property
    def multi_label(self) -> bool:
        return any(part.multi_label for part in self.parts.values())


def labels_in(label: str) -> list[str]:
    return [name for name in label.split(BETWEEN_LABELS) if name]


def joined_labels(names: Iterable[str]) -> str:
    return BETWEEN_LABELS.join(sorted(set(names))) or BETWEEN_LABELS


def role_named(name: str) -> Role | None:
    """The part that a name like `val`, `ECG200_TRAIN` or `x_test` stands for."""
    return next(reversed(roles_in(name)), None)


def roles_in(name: str) -> list[Role]:
    return list(dict.fromkeys(_ROLES[word] for word in words_in(name) if word in _ROLES))


def words_in(name: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(name)]


def in_natural_order(labels: set[str]) -> list[str]:
    """Whole numbers by their value, then names."""
    numbers = {label for label in labels if _WHOLE_NUMBER.fullmatch(label)}
    return sorted(numbers, key=lambda label: (int(label), label)) + sorted(labels - numbers)


def label_text(value: object) -> str:
    """A class number that was saved as a float, such as 1.0000000e+00, is still the label 1."""
    text = str(value).strip()
    if not _FLOAT.fullmatch(text):
        return text
    number = float(text.replace(",", "."))
    return str(int(number)) if number.is_integer() else text


def class_meant_by(label: str, classes: Sequence[str]) -> int | None:
    """In another case; or, since no folder can be named `T-shirt/top`, with other marks between its words."""

    def is_meant(name: str) -> bool:
        if _NOT_IN_FOLDER_NAMES.search(name):
            return _BETWEEN_WORDS.sub("", name.casefold()) == _BETWEEN_WORDS.sub("", label.casefold())
        return name.casefold() == label.casefold()

    meant = [index for index, name in enumerate(classes) if is_meant(name)]
    return meant[0] if len(meant) == 1 else None


def class_indices(labels: Sequence[str], classes: Sequence[str]) -> Integers:
    """By name, in any case that leaves no doubt; or by number, where the data has only numbers and the model names."""
    index_of = {name: index for index, name in enumerate(classes)}
    for label in set(labels) - index_of.keys():
        if (index := class_meant_by(label, classes)) is not None:
            index_of[label] = index
    if not index_of.keys() & set(labels):
        index_of = {str(index): index for index in range(len(classes))}
    if unknown := sorted(set(labels) - index_of.keys()):
        raise UsageError(
            f"the data has labels that the model lacks: {', '.join(unknown[:8])}. It has {', '.join(classes[:12])}"
        )
    return np.array([index_of[label] for label in labels], np.int64)


def marks_of(wanted: NDArray[Any], classes: int) -> Marks:
    """Rows by labels, from each row's class. Rows that are marks already stay as they are."""
    return wanted if wanted.ndim > 1 else np.asarray(wanted[:, np.newaxis] == np.arange(classes))


def targets_of(part: Part, classes: Sequence[str]) -> tuple[Integers, NDArray[np.bool_] | None]:
    """Each item's class. With several labels, a class is a set of them, and the second value marks those of each."""
    if not part.multi_label:
        return class_indices(part.labels, classes), None
    sets, targets = np.unique(np.array(part.labels, object), return_inverse=True)
    names = list(part.label_counts())
    index_of = dict(zip(names, class_indices(names, classes).tolist(), strict=True))
    marks = np.zeros((len(sets), len(classes)), bool)
    for row, label in zip(marks, sets, strict=True):
        row[[index_of[name] for name in labels_in(label)]] = True
    return targets, marks
