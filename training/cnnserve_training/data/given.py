"""The data arguments of a call as one data set."""

import os
from dataclasses import replace
from itertools import compress
from pathlib import Path
from typing import Any

from cnnserve.errors import UsageError
from cnnserve_training.data.dataset import DataOptions, Dataset, Kind, Part, Role, joined_labels, targets_of
from cnnserve_training.data.discover import open_dataset
from cnnserve_training.data.in_memory import read_pair
from cnnserve_training.options import refuse_given

# x is an array, a tensor, or a list of those, of paths or of Pillow images. y holds strings or numbers.
Data = str | os.PathLike[str] | tuple[Any, Any]

IN_MEMORY = "arrays"  # such a data set's name


def open_data(
    data: Data | None, options: DataOptions, *, named: str | None, kind: Kind | None, groups: object = None
) -> Dataset:
    """`named` is the data set that a recipe or a card names, and `kind` what it takes, if there is one."""
    if data is None or isinstance(data, str | os.PathLike):
        refuse_given("files state their own groups", groups=groups)
        dataset = open_dataset(None if data is None else Path(data), named, options)
    else:
        options.refuse_table_options()
        options.refuse_file_options()
        evident = options.kind or kind or ("signal" if options.sample_rate or options.column else None)
        found, part = read_pair(data, "data", evident, groups)
        dataset = Dataset(IN_MEMORY, found, {"train": part})
    if options.kind not in (None, dataset.kind):
        raise UsageError(f"`kind` is {options.kind}, but the data holds {dataset.kind}s")
    if dataset.kind == "image":
        refuse_given("the data holds images", column=options.column, sample_rate=options.sample_rate)
    return dataset


def with_part(dataset: Dataset, role: Role, data: Data | None, options: DataOptions) -> Dataset:
    """Adds validation or test data that was passed on its own."""
    if data is None:
        return dataset
    if role in dataset.parts:
        raise UsageError(f"the data has a {role} part of its own: leave out `{role}`")
    if isinstance(data, str | os.PathLike):
        other = open_dataset(Path(data), None, options)
        if other.kind != dataset.kind or len(other.parts) > 1:
            raise UsageError(f"{data} must hold {dataset.kind}s, with no train, val or test parts of its own")
        [part] = other.parts.values()
    else:
        _, part = read_pair(data, role, dataset.kind)
    return replace(dataset, parts=dataset.parts | {role: part})


def with_classes(dataset: Dataset, classes: list[str]) -> Dataset:
    """Puts the classes in this order, and names them if the data has only their numbers."""
    if len(set(classes)) < len(classes):
        raise UsageError("`labels` names a class twice")

    def named(part: Part) -> Part:
        targets, label_sets = targets_of(part, classes)
        names = classes if label_sets is None else [joined_labels(compress(classes, marks)) for marks in label_sets]
        return replace(part, labels=[names[target] for target in targets])

    return replace(dataset, classes=classes, parts={role: named(part) for role, part in dataset.parts.items()})
