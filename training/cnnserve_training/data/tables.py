"""Labelled tables: one series a row, as the UCR archive has them, or one time step a row, as loggers write them."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate, groupby, pairwise
from pathlib import Path

import numpy as np

from cnnserve.errors import CnnserveError, UsageError, about
from cnnserve.inputs.signal.channels import Signal, Wanted, choose_columns
from cnnserve.inputs.tables.columns import LABEL_NAMES, axis_columns, find_timing, is_axis_name, is_time_name
from cnnserve.inputs.tables.detection import find_layout
from cnnserve.inputs.tables.layout import NUMBER, content_lines, trimmed
from cnnserve.inputs.tables.table import Table, decode_text, unpadded_length
from cnnserve_training.data.dataset import BETWEEN_LABELS, DataOptions, Part, label_text
from cnnserve_training.data.ts_files import read_ts
from cnnserve_training.notes import note, note_left_out
from cnnserve_training.options import option

_GROUP_NAME = re.compile(
    r"(?:recording|record|subject|patient|person|participant|user|session|group|file|trial|series)[ _]?(?:id|name)?",
    re.I,
)
_SUMMARY = re.compile(r"(?:grand )?total:?|sum|average|mean", re.I)
_NUMBERED = re.compile(r"(\D*?)[ _.-]?\d+(?:\.\d+)?")
_MOST_CHANNELS, _LEAST_RUN = 64, 8
_MOST_LABELS_A_ROW = 0.6


def read_text(path: Path) -> str:
    """Strictly: a guess at the encoding could garble the labels."""
    try:
        return decode_text(path.read_bytes(), "strict")
    except UnicodeError as error:
        raise UsageError(f"{path} is not UTF-8 text: in a spreadsheet, save it as CSV UTF-8") from error


def read_table(path: Path, options: DataOptions) -> Part:
    text = read_text(path)
    try:
        if not re.search(r"^\s*@data\s*$", text, re.I | re.M):
            return _read(_with_every_sample(Table(text, find_layout(text))), options, path)
        if re.search(r"^\s*@attribute\b", text, re.I | re.M):
            raise UsageError("ARFF files are not read: use the data set's .ts or .tsv files, or save it as CSV")
        part = read_ts(text, options)
        return replace(part, places=[f"{path}: series {number}" for number in range(1, len(part.items) + 1)])
    except CnnserveError as error:
        raise about(str(path), error) from error


def named_label_column(names: Sequence[str], wanted: str | None) -> int | None:
    if wanted is not None:
        return _column_called(names, wanted)
    folded = [name.casefold() for name in names]
    known = LABEL_NAMES if "x" in folded else (*LABEL_NAMES, "y")  # beside x, y is an axis
    return next((folded.index(name) for name in known if name in folded), None)


def _column_called(names: Sequence[str], wanted: str) -> int:
    if wanted in names:
        return names.index(wanted)
    if re.fullmatch(r"-?\d+", wanted) and -len(names) <= int(wanted) < len(names):
        return int(wanted) % len(names)
    raise UsageError(f"there is no column {wanted!r}: give a name from the header, or a number counting from 0")


def _with_every_sample(table: Table) -> Table:
    """Where short series end in empty cells, a typical row does not show all the columns of numbers."""
    layout = table.layout
    if len(layout.numeric) < _LEAST_RUN:
        return table
    rows = (trimmed(layout.cells(line)) for _, line in content_lines(table.text, layout.start))
    longest = max(rows, key=_numbers_in)
    numeric = {*layout.numeric, *(column for column, cell in enumerate(longest) if NUMBER.fullmatch(cell))}
    if len(longest) < table.width or numeric <= {*table.numeric}:
        return table
    return Table(table.text, replace(layout, example=tuple(longest), numeric=tuple(sorted(numeric))))


def _numbers_in(cells: list[str]) -> int:
    return sum(bool(NUMBER.fullmatch(cell)) for cell in cells)


def _read(table: Table, options: DataOptions, path: Path) -> Part:
    names = [table.name(column) for column in range(table.width)]
    group_column = _group_column(names, options.group_column)
    label_column = named_label_column(names, options.label_column)
    axes = axis_columns(table, [column for column in table.numeric if column not in (label_column, group_column)])
    if label_column is None:
        # Sorted labels of equal classes rise as evenly as a coarse clock does.
        steps = [column for column in axes if is_time_name(names[column]) or not _repeats_whole_numbers(table, column)]
        others = [column for column in range(table.width) if column not in (group_column, *steps)]
        label_column = _likely_label_column(table, [column for column in others if not is_axis_name(names[column])])
        axes = [column for column in axes if column != label_column]
    columns = [column for column in table.numeric if column not in (label_column, group_column, *axes)]
    if not columns:
        raise UsageError("it has labels but no columns of numbers")
    note(f"labels are in column {names[label_column] or label_column}; {len(columns)} columns hold values")

    labels = _labels(table, label_column, path, options)
    groups = None if group_column is None else table.texts(group_column)[: len(labels)]
    runs = _runs(labels, groups)
    if not _are_time_steps(runs, names, columns):
        places = [f"{path}: data row {number}" for number in range(1, len(labels) + 1)]
        return Part(_series_in_rows(table, columns, len(labels), options), labels, groups, places=places)
    note(f"rows are time steps, which form {len(runs)} recordings")
    recordings = _recordings(table, columns, axes, runs, options)
    places = [f"{path}: data rows {run.start + 1} to {run.stop}" for run in runs]
    own_groups = groups and [groups[run.start] for run in runs]
    return Part(recordings, [labels[run.start] for run in runs], own_groups, places=places)


def _labels(table: Table, column: int, path: Path, options: DataOptions) -> list[str]:
    labels = [label_text(unicodedata.normalize("NFC", cell)) for cell in table.texts(column)]
    if options.multi_label:
        labels = [label or BETWEEN_LABELS for label in labels]
    if "" in labels:
        raise UsageError(f"data row {labels.index('') + 1} has no label")
    if _SUMMARY.fullmatch(labels[-1]) and labels.count(labels[-1]) == 1:
        note_left_out(f"the last row of {path}", f"{labels.pop()!r} sums up the others")
    _refuse_misspelt(labels)
    return labels


def _refuse_misspelt(labels: list[str]) -> None:
    """A slip would make a class of its own. Labels that differ so in many rows, as `a` and `A` may, are meant."""
    usual_spelling: dict[str, str] = {}
    for label, count in Counter(labels).most_common():
        usual = usual_spelling.setdefault(unicodedata.normalize("NFKC", label).casefold().rstrip(".\0"), label)
        if count == 1 and usual != label and labels.count(usual) > 2:
            raise UsageError(f"data row {labels.index(label) + 1} has the label {label!r}, where others have {usual!r}")


def _group_column(names: list[str], wanted: str | None) -> int | None:
    if wanted:
        return _column_called(names, wanted)
    return next((column for column, name in enumerate(names) if _GROUP_NAME.fullmatch(name)), None)


def _without_number(name: str) -> str:
    match = _NUMBERED.fullmatch(name)
    return match[1] if match else name


def _runs(labels: list[str], groups: list[str] | None) -> list[slice]:
    """The rows that follow each other with one label and group."""
    lengths = [len(list(rows)) for _, rows in groupby(zip(labels, groups or labels, strict=True))]
    return [slice(start, end) for start, end in pairwise(accumulate(lengths, initial=0))]


def _are_time_steps(runs: list[slice], names: list[str], columns: list[int]) -> bool:
    """Whether labels last for many rows, and the columns of values look like channels and not like samples."""
    if len(columns) > _MOST_CHANNELS or np.median([run.stop - run.start for run in runs]) < _LEAST_RUN:
        return False
    are_named_apart = len({_without_number(names[column]) for column in columns}) == len(columns)
    return are_named_apart or len(columns) < _LEAST_RUN or any(map(is_time_name, names))


def _repeats_whole_numbers(table: Table, column: int) -> bool:
    values = table.column(column)
    is_whole = column not in table.layout.clocks and (values == values.round()).all()
    return bool(is_whole and len(np.unique(values)) <= _MOST_LABELS_A_ROW * len(values))


def _likely_label_column(table: Table, columns: list[int]) -> int:
    """The first or last column, whichever holds a few repeated names or whole numbers."""
    named, numbered = [], []
    for column in {*columns[:1], *columns[-1:]}:
        labels = [label_text(cell) for cell in table.texts(column)]
        distinct = set(labels)
        if 1 < len(distinct) <= max(2, _MOST_LABELS_A_ROW * len(labels)):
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


def _recordings(
    table: Table, columns: list[int], axes: list[int], runs: list[slice], options: DataOptions
) -> list[Signal]:
    longest = max(runs, key=lambda run: run.stop - run.start)
    restarting = axis_columns(table, columns, longest)  # times may begin again with each recording
    if restarting != columns:
        axes, columns = axes + restarting, [column for column in columns if column not in restarting]
    names = _channel_names([table.name(column) for column in columns])
    chosen = _chosen(names, len(columns), options)
    table.finite_numbers(axes + [columns[channel] for channel in chosen], slice(runs[-1].stop))
    recordings = []
    for run in runs:
        timing = find_timing(table, axes, run)
        recordings.append(Signal(table.numbers(columns, run), timing.rate, names, timing.doubt))
    if not options.sample_rate and all(each.rate_doubt for each in recordings):
        note(f"the model will have no sample rate unless you give {option('sample_rate')}: {recordings[0].rate_doubt}")
    return recordings


def _series_in_rows(table: Table, columns: list[int], count: int, options: DataOptions) -> list[Signal]:
    """Columns named like x_0, x_1 ... y_0, y_1 ... are channels."""
    columns_of: dict[str, list[int]] = {}
    for column in columns:
        columns_of.setdefault(_without_number(table.name(column)), []).append(column)
    lengths = {len(each) for each in columns_of.values()}
    has_channels = len(columns_of) > 1 and len(lengths) == 1 and min(lengths) >= _LEAST_RUN
    grid = np.array(list(columns_of.values()) if has_channels else [columns])  # channels by samples
    names = _channel_names(list(columns_of)) if has_channels else ()
    chosen = _chosen(names, len(grid), options)
    timing, places = find_timing(table, []), np.searchsorted(table.numeric, grid)
    series = []
    for row in range(count):
        values = table.values[row, places]
        length = unpadded_length(values[chosen])
        if not np.isfinite(values[chosen, :length]).all():
            table.finite_numbers(grid[chosen, :length].ravel().tolist(), slice(row, row + 1))  # names the cell
        series.append(Signal(values[:, :length], timing.rate, names, timing.doubt))
    return series


def _channel_names(names: list[str]) -> tuple[str, ...]:
    return tuple(names) if all(names) else ()


def _chosen(names: tuple[str, ...], count: int, options: DataOptions) -> list[int]:
    """The channels that will be used. A wrong choice is reported here, once, and not for each series."""
    if names and any(each.strip().isdigit() and each not in names for each in (options.column or "").split(",")):
        raise UsageError(f"give {option('column')} names, not numbers, from {', '.join(names[:20])}")
    return choose_columns(dict(enumerate(names or [""] * count)), Wanted(column=options.column))
