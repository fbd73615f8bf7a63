"""Guesses where a table of text has its samples: down columns or along rows, and never in a header or a label."""

import re
from itertools import islice

import numpy as np

from cnnserve.arrays import Doubles
from cnnserve.effort import reserve
from cnnserve.errors import BadInputError
from cnnserve.inputs.apart import count_in_steps
from cnnserve.inputs.signal.channels import Signal, Wanted, choose_columns, select_channels
from cnnserve.inputs.tables.columns import LABEL_NAMES, axis_columns, find_timing, is_time_name, rises_evenly, timing_of
from cnnserve.inputs.tables.detection import find_layout
from cnnserve.inputs.tables.layout import MISSING, NUMBER, content_lines, trimmed
from cnnserve.inputs.tables.table import Row, Table, decode_text, unpadded_length
from cnnserve.limits import require_within

_MOST_CHANNELS, _MOST_TITLES = 64, 100
_HEADER_LINES, _SAMPLES_COMPARED = 4, 2**12
_WHOLE_NUMBER_LINE = re.compile(r"-?\d{1,18}\n")
_MEANT_AS_SAMPLE = re.compile(rf"^(?:{MISSING.pattern})?$|(?<![:\d])\d+[.,\uff0e]\d+\W?$", re.I)
_SEND_ONE = "if each row is a series, send one row at a time, without its label"


def read_text_signal(data: bytes, wanted: Wanted, most_values: int) -> Signal:
    if len(data) > 2 * most_values:  # a sample is a line, or in a file of few lines a cell
        count = count_in_steps(data, b"\n")
        if count <= _MOST_TITLES:
            count = max(count_in_steps(data, mark) for mark in (b",", b";", b"\t", b" "))
        require_within(count - _MOST_TITLES, most_values, "or more samples", "max_samples")
    text = decode_text(data)
    table = Table(text, find_layout(text))
    width = len(trimmed(list(table.layout.example)))
    is_one_row = len(list(islice(content_lines(text, table.layout.start), 2))) == 1
    if is_one_row or (width > max(_MOST_CHANNELS, wanted.count or 0) and width > table.lines):
        return _channels_in_rows(table, wanted)
    table.require_short_lines()
    return _channels_in_columns(table, wanted)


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
        why = _why_they_do_not_fit(table, axes, len(names), wanted)
        raise BadInputError(f"{error}{why}", columns=error.columns) from None
    if axes:
        table.finite_numbers(axes)
    values = table.finite_numbers(chosen)
    if (row := _row_of_header(table, values, wanted)) is not None:
        number, line = table.line_of(row)
        raise BadInputError(
            f"line {number} is {line[:40]!r}, which is unlike the samples below it: "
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


def _channels_in_rows(table: Table, wanted: Wanted) -> Signal:
    rows, timing = table.rows(), find_timing(table, [])
    are_several = len(rows) > 1
    first = _first_sample_of_rows(table, are_several)
    top = rows[0].values[first : unpadded_length(rows[0].values[np.newaxis])]
    if are_several and rises_evenly(top):  # the channels follow a row of times
        rows, timing = rows[1:], timing if timing.rate else timing_of(top)
    if wanted.column is None and wanted.count is not None and len(rows) > wanted.count:
        raise BadInputError(
            f"the table has {len(rows)} rows of {len(top)} values, which looks like several series: {_SEND_ONE}. "
            f"If they are channels, choose {wanted.count} with `column`"
        )
    channels = [_samples_of(row, first) for row in rows]
    if len(lengths := {len(channel) for channel in channels}) > 1:
        raise BadInputError(f"the rows have from {min(lengths)} to {max(lengths)} values: {_SEND_ONE}")
    reserve(len(channels) * channels[0].nbytes)
    _refuse_labels(table, values := np.stack(channels), wanted)
    names = tuple(row.cell(0) for row in rows) if are_several and table.layout.numeric[0] else ()
    return select_channels(Signal(values, timing.rate, names, timing.doubt), wanted)


def _first_sample_of_rows(table: Table, are_several: bool) -> int:
    """It follows any names, and the index that pandas writes."""
    names = table.layout.numeric[0]
    if names and not are_several:  # no other row tells a name from a slip, so one is the most it may have
        names = 0 if _MEANT_AS_SAMPLE.search(table.layout.example[0][-40:]) else 1
    return max(names, 1) if table.layout.names and not table.name(0) else names


def _samples_of(row: Row, first: int) -> Doubles:
    samples = row.values[first : unpadded_length(row.values[np.newaxis])]
    if not len(samples):
        raise row.bad_cell(first)
    if (finite := np.isfinite(samples)).all():
        return samples
    fault = int(finite.argmin())
    if 0 < fault == len(samples) - 1 and not re.match(r"\W*(?:\d|inf)", last := row.cell(first + fault), re.I):
        raise BadInputError(f"the row ends in {last[:40]!r}, which looks like its label: send only the samples")
    raise row.bad_cell(first + fault)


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
    return has_one_too_many or bool(steps[0] > 3 * steps[1:].max())
