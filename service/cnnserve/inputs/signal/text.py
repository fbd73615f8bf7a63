"""CSV, TSV and plain text as one signal, with its samples down columns or along rows."""

import re
from itertools import islice

import numpy as np

from cnnserve.errors import BadInputError
from cnnserve.inputs.apart import count_in_steps
from cnnserve.inputs.signal.channels import Signal, Wanted, choose_columns, select_channels
from cnnserve.inputs.tables.columns import LABEL_NAMES, axis_columns, find_timing, is_time_name, rises_evenly, timing_of
from cnnserve.inputs.tables.layout import MISSING, NUMBER, content_lines, is_content, line_end
from cnnserve.inputs.tables.table import Doubles, Row, Table, decode_text, unpadded_length
from cnnserve.limits import require_within

_MOST_CHANNELS, _MOST_COLUMNS, _MOST_TITLES = 64, 2**15, 100
_LONGEST_LINE = 2**21
_HEADER_LINES, _SAMPLES_COMPARED = 4, 2**12
_WHOLE_NUMBER_LINE = re.compile(r"-?\d{1,18}\n")
_MISTYPED = re.compile(r"\d[.,\uff0e]\d+\W?$")
_SEND_ONE = "if each row is a series, send one row at a time, without its label"


def read_text_signal(data: bytes, wanted: Wanted, most_values: int) -> Signal:
    if len(data) > 2 * most_values:  # a sample is a line, or in a file of few lines a cell
        count = count_in_steps(data, b"\n")
        if count <= _MOST_TITLES:
            count = max(count_in_steps(data, mark) for mark in (b",", b";", b"\t", b" "))
        require_within(count - _MOST_TITLES, most_values, "or more samples", "max_samples")
    table = Table(decode_text(data))
    rows = [line for _, line in islice(content_lines(table.text, table.layout.start), 2)]
    if len(rows) == 1:
        return select_channels(_one_row(table, rows[0], wanted), wanted)
    _require_narrow_lines(table)
    if table.width > max(_MOST_CHANNELS, wanted.count or 0) and table.width > table.lines:
        return _channels_in_rows(table, wanted)
    return _channels_in_columns(table, wanted)


def _require_narrow_lines(table: Table) -> None:
    """Before any is split into cells. It looks only at lines that cover a whole stride, as any with too many must."""
    text, delimiter, stride = table.text, table.layout.delimiter, _MOST_COLUMNS // 2
    offset = table.layout.start
    while offset < len(text):
        end = line_end(text, offset)
        if end - offset >= stride:
            start = text.rfind("\n", 0, offset) + 1
            is_too_long = end - start > _LONGEST_LINE
            marks = 0 if is_too_long or not is_content(text[start:end]) else text.count(delimiter or " ", start, end)
            if is_too_long or marks > _MOST_COLUMNS * (1 if delimiter else 16):
                raise BadInputError(
                    f"line {table.line_number(start)} has over {_MOST_COLUMNS:,} columns or {_LONGEST_LINE:,} "
                    "characters: save each channel as a column, not a row"
                )
        offset = max(end, offset + stride)


def _channels_in_columns(table: Table, wanted: Wanted) -> Signal:
    columns = [column for column in table.numeric if table.name(column).casefold() not in LABEL_NAMES] or table.numeric
    is_alone = len(columns) == 1 and not (table.layout.clocks or is_time_name(table.name(columns[0])))
    axes = [] if is_alone else axis_columns(table, columns)
    if axes == columns:  # such as a ramp beside its times
        if axes[-1] in table.layout.clocks or is_time_name(table.name(axes[-1])):
            raise BadInputError("the table has times, but no column of numbers beside them")
        axes.pop()
    names = {column: table.name(column) for column in sorted({*columns} - {*axes})}
    try:
        chosen = choose_columns(names, wanted)
    except BadInputError as error:
        raise BadInputError(f"{error}{_why_they_do_not_fit(table, axes, len(names), wanted)}") from None
    if axes:
        table.finite_numbers(axes)
    values = table.finite_numbers(chosen)
    if (row := _row_of_header(table, values, wanted)) is not None:
        offset, line = next(islice(content_lines(table.text, table.layout.start), row, None))
        raise BadInputError(
            f"line {table.line_number(offset)} is {line[:40]!r}, which is unlike the samples below it: "
            "remove the lines that are a header or a label"
        )
    timing = find_timing(table, axes)
    own_names = tuple(names[column] for column in chosen)
    return Signal(values, timing.rate, own_names if all(own_names) else (), timing.doubt)


def _why_they_do_not_fit(table: Table, axes: list[int], channels: int, wanted: Wanted) -> str:
    if axes and channels < (wanted.count or 0):
        return f" (column {axes[0]} holds time or a count)"
    is_wide = channels > max(12, wanted.count or 0) and wanted.column is None
    return f". Or, {_SEND_ONE}" if is_wide else ""


def _row_of_header(table: Table, values: Doubles, wanted: Wanted) -> int | None:
    """A start time, a rate or a count dwarfs the samples, a step is no whole number, and pandas names a column 0."""
    is_named, series = bool(table.layout.names), values[0]
    if len(series) <= 2 * _HEADER_LINES:
        return None
    if not is_named and values.shape == (1, (wanted.length or 0) + 1):
        is_written_whole = _WHOLE_NUMBER_LINE.match(table.text, table.layout.start)
        if is_written_whole and _is_whole_alone(series):
            return 0
    # The next few samples clear nearly every file, so that the rest need not be looked at.
    suspects, following = series[:_HEADER_LINES].tolist(), series[_HEADER_LINES : 4 * _HEADER_LINES].tolist()
    are_whole = all(value.is_integer() for value in following)
    for row, value in enumerate(suspects):
        may_be_rate = value.is_integer() and not is_named
        ratio = (10 if are_whole else 3) if may_be_rate else 1e5
        if value > ratio * max(1, *following) and value > ratio * max(series[_HEADER_LINES:].max(), -series.min()):
            return row
        may_be_step = 0 < value < 1 and are_whole and not is_named
        if may_be_step and not (series[row + 1 : _SAMPLES_COMPARED] % 1).any() and len(set(following)) > 2:
            return row
    return None


def _is_whole_alone(series: Doubles) -> bool:
    is_whole = series[:_SAMPLES_COMPARED] % 1 == 0
    return bool(is_whole[0] and is_whole.mean() < 0.5)


def _one_row(table: Table, line: str, wanted: Wanted) -> Signal:
    first = table.layout.example[0]
    led_by_name = first and not (NUMBER.fullmatch(first) or MISSING.fullmatch(first) or _MISTYPED.search(first))
    if led_by_name or (table.layout.names and not table.name(0)):  # a row's name, or the index that pandas writes
        line = line.split(table.layout.delimiter, 1)[-1]
    row = Row(line, table.layout)
    if len(row.values) > 1 and np.isinf(row.values[-1, 0]):
        last = row.text[-40:].rpartition("\n")[2]
        if not re.search(r"^\W*(?:\d|inf)", last, re.I):
            raise BadInputError(f"the row ends in {last!r}, which looks like its label: send only the samples")
    values = row.finite_numbers([0], slice(unpadded_length(row.values.T)))
    _refuse_labels(table, row.values.T, wanted)
    timing = find_timing(table, [])
    return Signal(values, timing.rate, rate_doubt=timing.doubt)


def _channels_in_rows(table: Table, wanted: Wanted) -> Signal:
    columns = table.numeric[1:] if table.layout.names and not table.name(0) else table.numeric
    padded = table.numbers(columns).T
    first = 1 if len(padded) > 1 and rises_evenly(padded[0]) else 0  # the channels follow a row of times
    if wanted.column is None and wanted.count is not None and len(padded) - first > wanted.count:
        raise BadInputError(
            f"the table has {len(padded)} rows of {len(columns)} values, which looks like several series: {_SEND_ONE}. "
            f"If they are channels, choose {wanted.count} with `column`"
        )
    _refuse_labels(table, padded[first:], wanted)
    values = table.finite_numbers(columns[: unpadded_length(padded)]).T
    names = tuple(table.texts(0)[first:]) if table.numeric[0] else ()
    timing = find_timing(table, [])
    if first and not timing.rate:
        timing = timing_of(values[0])
    return select_channels(Signal(values[first:], timing.rate, names, timing.doubt), wanted)


@np.errstate(all="ignore")
def _refuse_labels(table: Table, rows: Doubles, wanted: Wanted) -> None:
    """A class number at either end is whole, and is one value too many or far from its neighbour."""
    has_one_too_many = rows.shape[1] - 1 == wanted.length
    names = table.layout.names or ("",)
    for end, place, ordered in (("begins", 0, rows), ("ends", -1, rows[:, ::-1])):
        is_named = names[place].casefold() in LABEL_NAMES and NUMBER.fullmatch(table.layout.example[place])
        if is_named or all(_begins_with_label(series, has_one_too_many) for series in ordered[:_MOST_CHANNELS]):
            raise BadInputError(
                f"the row {end} with {ordered[0, 0]:g}, which looks like its label: send only the samples"
            )


def _begins_with_label(series: Doubles, has_one_too_many: bool) -> bool:
    if len(series) <= 2 * _HEADER_LINES or not _is_whole_alone(series):
        return False
    steps = abs(np.diff(series[:_SAMPLES_COMPARED]))
    return has_one_too_many or bool(steps[0] > 3 * np.fmax.reduce(steps[1:]))
