"""CSV, TSV and plain text as a signal: which columns are values, and what rate the time column gives."""

import re
from itertools import islice

import numpy as np

from cnnserve.effort import reserve
from cnnserve.errors import BadInputError
from cnnserve.inputs.apart import count_in_steps
from cnnserve.inputs.signal.channels import Signal, Wanted, choose_columns, select_channels
from cnnserve.inputs.tables.layout import MISSING, NUMBER, content_lines, is_content, line_end
from cnnserve.inputs.tables.table import CLOCK, Doubles, Row, Table, decode_text
from cnnserve.limits import require_within

TIME_NAME = re.compile(
    r"(?:elapsed|time|timestamp|datetime|date|t|secs?|seconds|s|ms|millis|zeit|temps)(?![a-z])", re.I
)
INDEX_NAME = re.compile(r"|#|index|idx|i|n|no\.?|nr\.?|id|row|unnamed: 0|sample[ _]?(?:#|no\.?|n|number|index)?", re.I)
_STATED_RATE = re.compile(
    r"""\b(?:sampl\w*[ _]?(?:rate|freq\w*)|fs)[\s:=,;"]*(?:\(hz\)[\s:=,;"]*)?(\d+(?:\.\d+)?) ?(k?)""", re.I
)
_SECONDS_IN = {
    r"ms|msec|millis|milliseconds?": 1e-3,
    r"[uµμ\ufffd]s|usec|micros|microseconds?": 1e-6,
    r"ns|nanoseconds?": 1e-9,
    r"min|minutes?": 60.0,
    r"s|secs?|seconds?": 1.0,
}
_MOST_COLUMNS, _MOST_TITLES = 2**15, 100
_LONGEST_LINE, _MOST_SEARCHED = 2**21, 2**16
_BYTES_PER_TIME = 56  # while the rate is worked out


def read_text_signal(data: bytes, wanted: Wanted, most_values: int) -> Signal:
    if len(data) > 2 * most_values:  # a sample is a line, or in a file of few lines a cell
        count = count_in_steps(data, b"\n")
        if count <= _MOST_TITLES:
            count = max(count_in_steps(data, mark) for mark in (b",", b";", b"\t", b" "))
        require_within(count - _MOST_TITLES, most_values, "or more samples", "max_samples")
    table = Table(decode_text(data))
    layout = table.layout
    stated = _STATED_RATE.search(table.text, 0, min(layout.start, _MOST_SEARCHED))
    rate = float(stated[1]) * (1000 if stated[2] else 1) or None if stated else None
    rows = [line for _, line in islice(content_lines(table.text, layout.start), 2)]
    if len(rows) == 1:
        return select_channels(Signal(_one_row(table, rows[0]), rate), wanted)
    _require_narrow_lines(table)

    numeric = table.numeric
    if table.width > max(64, wanted.count or 0) and table.width > table.lines:
        return select_channels(_channels_in_rows(table, numeric, rate), wanted)

    clock = next((number for number, cell in enumerate(layout.example) if CLOCK.search(cell)), None)
    axes = _axes(table, numeric, wanted.count)
    if len(axes) == len(numeric):
        raise BadInputError("the table has times, but no column of numbers beside them")
    chosen = choose_columns({number: table.name(number) for number in numeric if number not in axes}, wanted)
    time = next((number for number in axes if not _is_index(table, number)), clock)
    values = table.numbers(chosen if time is None else [*chosen, time], clock if time == clock else None).T
    names = tuple(map(table.name, chosen))
    if time is None or rate:
        return Signal(values[: len(chosen)], rate, names)
    reserve(_BYTES_PER_TIME * values.shape[1])
    times = np.unwrap(values[-1], period=86_400) if time == clock else values[-1]
    found = _rate(times, 1.0 if time == clock else _unit(table, time))
    return Signal(values[:-1], None, names, found) if isinstance(found, str) else Signal(values[:-1], found, names)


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
                number = table.lines - count_in_steps(text, "\n", start) + text.count("\n", 0, table.layout.start) + 1
                raise BadInputError(
                    f"line {number} has over {_MOST_COLUMNS:,} columns or {_LONGEST_LINE:,} characters: "
                    "save each channel as a column, not a row"
                )
        offset = max(end, offset + stride)


def _one_row(table: Table, line: str) -> Doubles:
    first = table.layout.example[0]
    led_by_name = not (first == "" or NUMBER.fullmatch(first) or MISSING.fullmatch(first))
    if led_by_name or (table.layout.names and not table.name(0)):  # a row's name, or the index that pandas writes
        line = line.split(table.layout.delimiter, 1)[-1]
    return Row(line, table.layout).numbers([0]).T


def _channels_in_rows(table: Table, numeric: list[int], rate: float | None) -> Signal:
    values = table.numbers(numeric[1:] if table.layout.names and not table.name(0) else numeric)
    names = tuple(table.texts(0)) if numeric[0] else ()
    if not _rises_evenly(values[0]):
        return Signal(values, rate, names)
    found = rate or _rate(values[0], None)
    return Signal(values[1:], rate_doubt=found) if isinstance(found, str) else Signal(values[1:], found, names[1:])


def _axes(table: Table, numeric: list[int], channels: int | None) -> list[int]:
    """The numeric columns that hold time or a count. A `t` may be a temperature, so it must also rise."""
    axes: list[int] = []
    head = Table(table.text[: table.text.find("\n", table.layout.start + 2**13) + 1 or None], table.layout)
    for number in numeric:
        name = table.name(number)
        left = len(numeric) - len(axes)
        named = bool(name and (TIME_NAME.match(name) or (left > 1 and INDEX_NAME.fullmatch(name))))
        unnamed_index = bool(table.layout.names) and not name
        if named or (number == 0 and left > 1 and (left > (channels or 1) or unnamed_index)):
            values = head.numbers([number])[:, 0]
            if values[-1] > values[0] and (np.diff(values) >= 0).all() and (named or _rises_evenly(values)):
                axes.append(number)
    return axes


def _is_index(table: Table, number: int) -> bool:
    return bool(table.layout.names and INDEX_NAME.fullmatch(table.name(number)))


def _unit(table: Table, number: int) -> float | None:
    words = re.split(
        r"[^a-zµμ\ufffd]+", " ".join([table.name(number), *table.layout.units[number : number + 1]]).lower()
    )
    if found := next((size for rule, size in _SECONDS_IN.items() if any(re.fullmatch(rule, w) for w in words)), None):
        return found
    return 0.0 if table.name(number) else None  # 0: called a time, in no stated unit


def _rises_evenly(times: Doubles) -> bool:
    """Allows for times that were rounded when written."""
    steps = np.diff(times)
    if not times[-1] > times[0] or (steps < 0).any():
        return False
    slack = max(2 * float(steps.mean()), float(steps[steps > 0].min()))
    return bool(np.abs(times - np.linspace(times[0], times[-1], len(times))).max() <= slack)


def _rate(times: Doubles, unit: float | None) -> float | str | None:
    """The rate, or why it is in doubt, or None for a mere count of samples."""
    if not _rises_evenly(times):
        return "the time column has gaps or uneven steps"
    step = float(times[-1] - times[0]) / (len(times) - 1)
    if unit is None and step == 1:
        return None
    if not unit and step >= 0.5:
        return f"the time column steps by {step:g} in no stated unit (name it like `time (ms)`)"
    return 1 / (step * (unit or 1))
