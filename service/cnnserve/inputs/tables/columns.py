"""Guesses what a table's columns hold: time, labels or channels, and at what rate."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cnnserve.arrays import Doubles
from cnnserve.effort import require_time_for, reserve
from cnnserve.inputs.tables.table import Table

LABEL_NAMES = ("label", "labels", "class", "class_index", "target", "category", "activity", "diagnosis")
_TIME_NAME = re.compile(r"(?:elapsed|time|timestamp|datetime|date|seconds|millis|zeit|temps)(?![a-z]|[ _.-]?\d)", re.I)
_COUNT_NAME = re.compile(r"#|index|idx|id|row|unnamed: 0|no\.|nr\.?|sample[ _]?(?:#|no\.?|n|number|index)", re.I)
# These may as well name a temperature, lead I or a force.
_SHORT_TIME_NAME = re.compile(r"(?:t|s|secs?|ms)(?![a-z]|[ _.-]?\d)", re.I)
_SHORT_COUNT_NAME = re.compile(r"|i|n|no|sample", re.I)
_SECONDS_IN = {
    "ms msec millis millisecond milliseconds": 1e-3,
    "us µs μs \ufffds usec micros microsecond microseconds": 1e-6,
    "ns nanos nanosecond nanoseconds": 1e-9,
    "min minute minutes": 60.0,
    "s sec secs second seconds": 1.0,
}
_RATE_WORDS = r"sampl\w{0,4}[ _]?(?:rate|freq(?:uency)?)|\bfs\b"
_STATED_RATE = re.compile(
    rf"""(?:{_RATE_WORDS})(?:[ _(\[]{{1,2}}([km]?)hz[)\]]?)?[ \t:=,;"]{{1,9}}"""
    r"""(\d+(?:\.\d+)?(?:e[-+]?\d+)?) ?(?:([km]?)(?:hz|hertz|sa?/s|sps)\b|(?=[ \t,;"]{0,99}$))""",
    re.I | re.M,
)
_HINT_OF_RATE = re.compile(
    rf"{_RATE_WORDS}|(?<!heart.)\brate\b|\d ?[km]?(?:hz|sa?/s|sps)\b|\bdt\b|interval|period|incr(?:ement)?\b"
    r"|\bfreq(?:uency)?\b|delta[ _]?[xt]\b|time[ _]?step|\b(?:time|h|x)[ _]?resolution",
    re.I,
)
_RATE_NAME = re.compile(rf"{_RATE_WORDS}|\bdt\b", re.I)
_PREFIXES = {"": 1, "k": 1e3, "K": 1e3, "M": 1e6, "m": 1e-3}
_QUANTITY = re.compile(r"\d ?[^\W\d]+")  # the unit of "5 ms" is its own, and no column's
_LEAST_ROWS, _MOST_SEARCHED, _SEARCHED_BESIDE = 8, 2**14, 2**10
_BYTES_PER_TIME = 56  # while a column of times is examined


class Timing(NamedTuple):
    rate: float | None = None
    doubt: str | None = None  # why there is no rate, though the file shows that it has one


def axis_columns(table: Table, columns: Sequence[int], rows: slice = slice(None)) -> list[int]:
    """Those among `columns` that hold time or a count."""
    require_time_for(4 * len(columns))
    return [column for column in columns if _is_axis(table, column, rows)]


def is_time_name(name: str) -> bool:
    return bool(_TIME_NAME.match(name) or _SHORT_TIME_NAME.match(name))


def is_axis_name(name: str) -> bool:
    return bool(_TIME_NAME.match(name) or _COUNT_NAME.fullmatch(name))


def _is_axis(table: Table, column: int, rows: slice) -> bool:
    name = table.name(column)
    if column in table.layout.clocks or is_axis_name(name):
        return True
    values = table.column(column, rows)
    if (head := values[:_LEAST_ROWS].tolist()) != sorted(head):  # which rules out most channels at little cost
        return False
    if _SHORT_TIME_NAME.match(name) or (table.layout.names and _SHORT_COUNT_NAME.fullmatch(name)):
        rises, falls = np.count_nonzero(values[1:] > values[:-1]), np.count_nonzero(values[1:] < values[:-1])
        return bool(rises > len(values) // 10 and falls <= rises // 50)  # a counter may start again now and then
    return rises_evenly(values)


@np.errstate(all="ignore")
def rises_evenly(values: Doubles) -> bool:
    """Apart from gaps. A sorted label or a slow sensor rises too, but seldom."""
    if len(values) < _LEAST_ROWS or (values[1:] < values[:-1]).any():
        return False
    reserve(_BYTES_PER_TIME * len(values))
    steps = np.diff(values)
    usual = np.median(steps)
    are_steps_alike = np.mean(abs(steps - usual) < usual / 4) > 0.9
    return bool(are_steps_alike or (np.mean(steps > 0) > 0.1 and _is_even(values)))


@np.errstate(all="ignore")
def _is_even(times: Doubles) -> bool:
    """Allows for times that were rounded or jitter, and for a clock that drifts."""
    steps, span = np.diff(times), times[-1] - times[0]
    if not 0 < span < np.inf or not steps.min() >= 0:
        return False
    slack = max(2 * span / len(steps), steps[steps > 0].min())
    off_course = abs(times - np.linspace(times[0], times[-1], len(times))).max()
    return bool(off_course <= slack or (steps.max() <= 1.25 * slack and off_course <= span / 50))


def find_timing(table: Table, axes: list[int], rows: slice = slice(None)) -> Timing:
    """From the best of the time columns and from the lines above the table, which must agree."""
    by_unit_known = sorted(axes, key=lambda column: (_unit(table, column) is None, column in table.layout.clocks))
    timings = (_timing_of_column(table, column, rows) for column in by_unit_known[:4])
    shown = next((each for each in timings if each != Timing()), Timing())
    stated = _stated_timing(table)
    if shown.rate and stated.rate and abs(shown.rate / stated.rate - 1) > 0.05:
        return Timing(doubt=f"the file states {stated.rate:g} Hz, but its time column gives {shown.rate:g} Hz")
    return shown if (shown.rate and not stated.rate) or stated == Timing() else stated


def _timing_of_column(table: Table, column: int, rows: slice) -> Timing:
    times, name, unit = table.column(column, rows), table.name(column), _unit(table, column)
    is_named_as_count = table.layout.names and (_COUNT_NAME.fullmatch(name) or _SHORT_COUNT_NAME.fullmatch(name))
    if is_named_as_count and (times == times.round()).all():  # pandas writes times, too, as an index with no name
        return Timing()
    timing = timing_of(np.unwrap(times, period=86_400) if column in table.layout.clocks else times, unit, name)
    if timing.rate and unit is None and unit_named_in(_QUANTITY.sub("", _titles(table))) not in (None, 1):
        return Timing(doubt="the times may be in a unit that a title names (name their column like `time (ms)`)")
    return timing


def timing_of(times: Doubles, unit: float | None = None, name: str = "") -> Timing:
    """`unit` is in seconds. With none, fractions are seconds, and steps of one with no name are a mere count."""
    reserve(_BYTES_PER_TIME * len(times))
    column = f"the time column {name[:40]!r}" if name else "the time column"
    if len(times) < 2 or not _is_even(times):
        return Timing(doubt=f"{column} has gaps or uneven steps")
    step = float(times[-1] - times[0]) / (len(times) - 1)
    if unit is None and step == 1 and not name:
        return Timing()
    may_be_days = 30_000 < times[0] < 60_000  # as spreadsheets count dates
    has_other_unit = "(" in name or "[" in name
    if unit is None and (step >= 0.5 or may_be_days or has_other_unit):
        return Timing(doubt=f"{column} steps by {step:g} in no stated unit (name it like `time (ms)`)")
    return Timing(1 / step / (unit or 1))


def _unit(table: Table, column: int) -> float | None:
    if column in table.layout.clocks:
        return 1.0
    return unit_named_in(" ".join([table.name(column), *table.layout.units[column : column + 1]]))


def unit_named_in(heading: str) -> float | None:
    """In seconds."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z][a-z])|(?<!\bm)/", " ", heading[:_MOST_SEARCHED])
    words = set(re.findall(r"[a-zµμ\ufffd/]+", spaced.lower()))
    return next((size for spellings, size in _SECONDS_IN.items() if words & {*spellings.split()}), None)


def _stated_timing(table: Table) -> Timing:
    """Only a plain statement is read. Any other word of a rate, a step or times is a reason to ask."""
    titles = _titles(table)
    if stated := _STATED_RATE.search(titles):
        rate = float(stated[2]) * _PREFIXES.get(stated[1] or stated[3] or "", 0)
        if 0 < rate < np.inf:
            return Timing(rate)
    if hint := _HINT_OF_RATE.search(titles):
        line = titles.count("\n", 0, hint.start()) + 1
        return Timing(doubt=f"line {line} tells of a rate or a step ({hint[0]!r}) in a form that is not read")
    for column, name in enumerate(table.layout.names[:256]):
        if _TIME_NAME.match(name) and column not in (*table.layout.numeric, *table.layout.clocks):
            return Timing(doubt=f"the times in column {name[:40]!r} are in a form that is not read")
    return Timing()


def _titles(table: Table) -> str:
    """The text above or beside the data, less the channels' headings: they may be "flow rate" or "RR (ms)"."""
    layout = table.layout
    has_room_beside = "" in layout.example[: layout.numeric[-1]]  # for settings, in the first rows
    above = table.text[: min(layout.start + (_SEARCHED_BESIDE if has_room_beside else 0), _MOST_SEARCHED)]
    if not above:
        return ""
    require_time_for(len(above) // 4)
    headings = {row[each] for row in (layout.names, layout.units) for each in layout.numeric[:256] if each < len(row)}
    if len(layout.numeric) == 1:  # then a name with a number in it is a title
        headings = {heading for heading in headings if not re.search(r"\d", heading)}

    def without_headings(line: str) -> str:
        return (layout.delimiter or " ").join(cell for cell in layout.cells(line.lstrip("#% ")) if cell not in headings)

    return "\n".join(line if _RATE_NAME.search(line) else without_headings(line) for line in above.split("\n"))
