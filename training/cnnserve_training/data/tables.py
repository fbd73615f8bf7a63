"""Labelled tables: one series a row, as the UCR archive has them, or one time step a row, as loggers write them."""

import re
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path

import numpy as np

from cnnserve.errors import CnnserveError, UsageError, about
from cnnserve.inputs.signal.text import INDEX_NAME, TIME_NAME
from cnnserve.inputs.tables.layout import NUMBER
from cnnserve.inputs.tables.table import Table, decode_text
from cnnserve_training.data.dataset import DataOptions, Part, label_text
from cnnserve_training.notes import note, note_left_out
from cnnserve_training.options import option

_LABEL_NAMES = ("label", "labels", "class", "class_index", "target", "category", "activity", "diagnosis", "y")
_GROUP_NAME = re.compile(
    r"(?:recording|record|subject|patient|person|participant|user|session|group|file|trial|series)[ _]?(?:id|name)?",
    re.I,
)
_SUMMARY = re.compile(r"(?:grand )?total:?|sum|average|mean", re.I)
_NUMBERED = re.compile(r"(\D*?)[ _.-]?\d+(?:\.\d+)?")
_MOST_CHANNELS, _LEAST_RUN = 64, 8


def read_text(path: Path) -> str:
    """Strictly: a guess at the encoding could garble the labels."""
    try:
        return decode_text(path.read_bytes(), "strict")
    except UnicodeError as error:
        raise UsageError(f"{path} is not UTF-8 text: in a spreadsheet, save it as CSV UTF-8") from error


def read_table(path: Path, options: DataOptions) -> Part:
    text = read_text(path)
    try:
        return _read(Table(text), options, path)
    except CnnserveError as error:
        raise about(str(path), error) from error


def named_label_column(names: Sequence[str], wanted: str | None) -> int | None:
    if wanted is not None:
        return _column_called(names, wanted)
    folded = [name.casefold() for name in names]
    known = _LABEL_NAMES[:-1] if "x" in folded else _LABEL_NAMES  # beside x, y is an axis
    return next((folded.index(name) for name in known if name in folded), None)


def _column_called(names: Sequence[str], wanted: str) -> int:
    if wanted in names:
        return names.index(wanted)
    if re.fullmatch(r"-?\d+", wanted) and -len(names) <= int(wanted) < len(names):
        return int(wanted) % len(names)
    raise UsageError(f"there is no column {wanted!r}: give a name from the header, or a number counting from 0")


def _read(table: Table, options: DataOptions, path: Path) -> Part:
    names = [table.name(column) for column in range(table.width)]
    group_column = _group_column(names, options.group_column)
    counters = [column for column, name in enumerate(names) if table.layout.names and _is_counter(name, column)]
    candidates = [column for column in range(table.width) if column not in (group_column, *counters)]
    label_column = named_label_column(names, options.label_column)
    if label_column is None:
        label_column = _likely_label_column(table, candidates)
    labels = [label_text(cell) for cell in table.texts(label_column)]
    if "" in labels:
        raise UsageError(f"data row {labels.index('') + 1} has no label")
    value_columns = [column for column in table.numeric if column not in (label_column, group_column, *counters)]
    if not value_columns:
        raise UsageError("it has labels but no columns of numbers")
    note(f"labels are in column {names[label_column] or label_column}; {len(value_columns)} columns hold values")

    values = table.numbers(value_columns)
    groups = None if group_column is None else table.texts(group_column)
    if _SUMMARY.fullmatch(labels[-1]) and labels.count(labels[-1]) == 1:
        note_left_out(f"the last row of {path}", f"{labels[-1]!r} sums up the others")
        values, labels, groups = values[:-1], labels[:-1], groups and groups[:-1]
    prefixes = [_without_number(names[column]) for column in value_columns]
    recordings = _recordings(values, labels, groups) if _could_be_time_steps(names, prefixes) else None
    return recordings or Part(_by_channel(values, prefixes), labels, groups)


def _group_column(names: list[str], wanted: str | None) -> int | None:
    if wanted:
        return _column_called(names, wanted)
    return next((column for column, name in enumerate(names) if _GROUP_NAME.fullmatch(name)), None)


def _without_number(name: str) -> str:
    match = _NUMBERED.fullmatch(name)
    return match[1] if match else name


def _is_time(name: str) -> bool:
    return bool(TIME_NAME.match(name)) and not _NUMBERED.fullmatch(name)


def _is_counter(name: str, column: int) -> bool:
    """A column of times or row numbers. pandas writes the latter first, with no name."""
    is_index = bool(INDEX_NAME.fullmatch(name)) and (name != "" or column == 0)
    return is_index or _is_time(name)


def _could_be_time_steps(names: list[str], prefixes: list[str]) -> bool:
    """Whether the columns of values, which have these prefixes, look like channels and not like samples."""
    if len(prefixes) > _MOST_CHANNELS:
        return False
    named_apart = len(set(prefixes)) == len(prefixes)
    return named_apart or len(prefixes) < _LEAST_RUN or any(map(_is_time, names))


def _likely_label_column(table: Table, columns: list[int]) -> int:
    """The first or last column, whichever holds a few repeated names or whole numbers."""
    named, numbered = [], []
    for column in {*columns[:1], *columns[-1:]}:
        labels = [label_text(cell) for cell in table.texts(column)]
        distinct = set(labels)
        if 1 < len(distinct) <= max(2, len(labels) * 0.6):
            if not any(NUMBER.fullmatch(label) for label in distinct):
                named.append(column)
            elif all(label.lstrip("+-").isdigit() for label in distinct):
                numbered.append(column)
    likely = named or numbered
    if len(likely) != 1:
        problem = "both the first and the last column" if likely else "neither the first nor the last column"
        raise UsageError(
            f"{problem} could hold the labels: name it with {option('label_column')} (0 is the first, -1 the last)"
        )
    return likely[0]


def _recordings(values: np.ndarray, labels: list[str], groups: list[str] | None) -> Part | None:
    """Rows that follow each other with one label and group are one recording. None if they hardly do."""
    runs = [(key, len(list(rows))) for key, rows in groupby(zip(labels, groups or labels, strict=True))]
    if np.median([length for _, length in runs]) < _LEAST_RUN:
        return None
    note(f"rows are time steps, which form {len(runs)} recordings")
    pieces = np.split(values, np.cumsum([length for _, length in runs])[:-1])
    own_labels, own_groups = [label for (label, _), _ in runs], [group for (_, group), _ in runs]
    return Part([piece.T for piece in pieces], own_labels, own_groups if groups else None)


def _by_channel(values: np.ndarray, prefixes: list[str]) -> np.ndarray:
    """Columns named like x_0, x_1 ... y_0, y_1 ... are channels."""
    channels = [np.flatnonzero(np.array(prefixes) == prefix) for prefix in dict.fromkeys(prefixes)]
    even = len({len(each) for each in channels}) == 1 and len(channels[0]) >= _LEAST_RUN
    return values[:, np.stack(channels)] if even else values[:, np.newaxis]
