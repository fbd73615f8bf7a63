"""Named arrays as a signal: a MATLAB file's variables, a structured array's fields or a data frame's columns."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cnnserve.effort import require_time_for, reserve
from cnnserve.errors import BadInputError
from cnnserve.inputs.signal.channels import Signal, Wanted, choose_columns, from_array
from cnnserve.inputs.signal.names import are_unnamed, listed
from cnnserve.inputs.tables.columns import (
    LABEL_NAMES,
    Timing,
    is_axis_name,
    is_time_name,
    rises_evenly,
    timing_of,
    unit_named_in,
)

Variables = Mapping[str, NDArray[Any]]

_RATE_NAME = re.compile(r"(?:f_?s|sr|s?rate|sfreq|fsamp|sampl[a-z]*_?(?:rate|freq(?:uency)?))(?:_?hz)?", re.I)
_HINT_OF_RATE = re.compile(r"^(?:dt|ts)(?:_|$)|^fs|sampl.*(?:rate|freq|time)|interval|period|incr|delta_?t|step", re.I)
_STEPS_PER_VARIABLE = 50


def from_variables(variables: Variables, wanted: Wanted) -> Signal:
    """Every row or column of every numeric variable is a candidate, unless it holds times or labels."""
    require_time_for(_STEPS_PER_VARIABLE * len(variables))
    series = _series_in(variables, wanted.count)
    axes = {name: values for name, values in series.items() if len(series) > 1 and _is_axis(name, values)}
    if len(axes) == len(series):  # such as a ramp beside its times
        axes = {name: values for name, values in axes.items() if is_axis_name(name) or is_time_name(name)}
    names = {number: name for number, name in enumerate(series) if name not in axes}
    names = {number: name for number, name in names.items() if name.casefold() not in LABEL_NAMES} or names
    if not names:
        raise BadInputError("it holds no series of numbers to classify")
    chosen = {number: names[number] for number in choose_columns(names, wanted)}
    rows = [series[name] for name in chosen.values()]
    if len({len(row) for row in rows}) > 1:
        raise BadInputError(f"its series differ in length: choose with `column` from {listed(chosen)}")
    reserve(8 * len(rows) * len(rows[0]))
    timing = _timing(variables, {name: times for name, times in axes.items() if len(times) == len(rows[0])})
    return Signal(np.stack(rows), timing.rate, tuple(chosen.values()), timing.doubt)


def from_data_frame(frame: Any) -> Signal | None:
    """None unless it is a table whose named columns run down its rows. Its index counts if it holds times."""
    names = [*getattr(frame, "columns", ())]
    if not names or len(frame) < len(names) or are_unnamed(map(str, names)):
        return None
    if len(set(names)) < len(names):
        raise BadInputError("several of its columns have one name: rename them, or pass an array")
    variables = {str(name): np.asarray(frame[name]) for name in names}
    index = getattr(frame, "index", None)
    if index is not None and (index.dtype.kind in "mM" or is_time_name(str(index.name))):
        variables.setdefault(str(index.name or "time"), np.asarray(index.values))
    return from_variables(variables, Wanted())


def _series_in(variables: Variables, channels: int | None) -> dict[str, NDArray[Any]]:
    series: dict[str, NDArray[Any]] = {}
    for name, array in variables.items():
        if array.size > 1 and array.dtype.kind in "biufmM":
            rows = from_array(array, channels).values
            require_time_for(_STEPS_PER_VARIABLE * (len(series) + len(rows)))
            series |= {name if len(rows) == 1 else f"{name}:{number}": row for number, row in enumerate(rows)}
    return series


def _own_name(name: str) -> str:
    """Without that of the struct around it."""
    return name.rpartition(".")[2]


def _is_axis(name: str, values: NDArray[Any]) -> bool:
    name = _own_name(name)
    if values.dtype.kind in "mM" or (is_axis_name(name) and not are_unnamed([name])):
        return True
    if (values[1:] < values[:-1]).any():
        return False
    return bool(values[-1] > values[0]) if is_time_name(name) else rises_evenly(values.astype(np.float64))


def _timing(variables: Variables, axes: Variables) -> Timing:
    scalars = {
        name: float(array.item()) for name, array in variables.items() if array.size == 1 and array.dtype.kind in "iuf"
    }
    rates = {name: value for name, value in scalars.items() if _RATE_NAME.fullmatch(_own_name(name))}
    shown = [_timing_of_axis(_own_name(name), times) for name, times in axes.items()]
    found = [*rates.values(), *(each.rate for each in shown if each.rate)]
    if found and not all(0 < rate < np.inf and abs(rate - found[0]) <= 0.05 * rate for rate in found):
        return Timing(doubt=f"its rate is unclear: it shows {' and '.join(f'{rate:g} Hz' for rate in found[:4])}")
    if found:
        return Timing(found[0])
    hints = (f"`{name[:40]}` may give the rate" for name in scalars if _HINT_OF_RATE.search(_own_name(name)))
    return Timing(doubt=next((each.doubt for each in shown if each.doubt), None) or next(hints, None))


def _timing_of_axis(name: str, times: NDArray[Any]) -> Timing:
    reserve(16 * len(times))
    if times.dtype.kind in "mM":
        elapsed = (times - times[0]).astype("timedelta64[ns]")  # months and years cannot be divided by seconds
        return timing_of(elapsed / np.timedelta64(1, "s"), 1, name)
    if is_time_name(name):
        return timing_of(times.astype(np.float64), unit_named_in(name), name)
    return timing_of(times.astype(np.float64))
