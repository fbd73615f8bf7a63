"""JSON's numbers and base64. simdjson reads numbers straight into an array, with no Python object for each."""

import re
from collections.abc import Callable
from typing import Any, Literal

import numpy as np
import pybase64
import simdjson
from numpy.typing import NDArray

from cnnserve.effort import reserve
from cnnserve.errors import BadInputError, BadRequestError, CnnserveError, first_line
from cnnserve.inputs.apart import count_in_steps, in_own_process
from cnnserve.limits import require_within

MOST_KEYS = 64
_SMALL_BYTES, _LONGEST_NUMBER = 2**17, 26
_BYTES_PER_VALUE = 32  # 24 in simdjson's index and tape, and 8 in the array
_MOST_MARKS_IN_PROCESS, _MOST_BYTES_IN_PROCESS = 2**20, 2**25  # simdjson holds the interpreter lock: about 30 ms
_MOST_DEPTH = 8
_MOST_COUNTED = 2**24 - 1  # simdjson gives this as the length of any longer list
_NOT_FINITE = re.compile(rb"(?:NaN|Infinity)(?=[\],\s])")  # Python writes these, but JSON lacks them
_FROM_BRACKET = re.compile(rb"[\[\]][^\[\]]*")
# A parser keeps the room that its largest text needed. Threads can share one, since it holds the interpreter lock.
_PARSER_OF_SMALL = simdjson.Parser()


def read_json[T, *Arguments](
    data: bytes, most_values: int, read: Callable[[*Arguments], T], *arguments: *Arguments
) -> T:
    """Calls `read`, which parses `data`, with memory reserved for that and where it holds up no other thread."""
    if len(data) <= _SMALL_BYTES:
        reserve(_BYTES_PER_VALUE * len(data))
        return read(*arguments)
    commas = count_in_steps(data, b",")
    _require_few(commas, most_values)
    marks = commas + sum(count_in_steps(data, mark) for mark in (b"[", b"{", b":"))
    # The parser copies the text. A long string is copied again, as it becomes a str, standard base64 and bytes.
    in_long_strings = max(0, len(data) - _LONGEST_NUMBER * marks)
    reserve(_BYTES_PER_VALUE * marks + 2 * len(data) + 3 * in_long_strings)
    if marks > _MOST_MARKS_IN_PROCESS or len(data) > _MOST_BYTES_IN_PROCESS:
        return in_own_process(read, *arguments)
    return read(*arguments)


def parse_json(data: bytes, most_values: int) -> Any:
    """A lazy document."""
    if len(data) > 2 * most_values:
        _require_few(data.count(b","), most_values)
    try:
        return (_PARSER_OF_SMALL if len(data) <= _SMALL_BYTES else simdjson.Parser()).parse(data)
    except (ValueError, RuntimeError) as error:
        raise not_json(data, error) from None


def _require_few(commas: int, most_values: int) -> None:
    require_within(commas, most_values + MOST_KEYS, "values", "max_samples")


def not_json(data: bytes, complaint: Exception) -> CnnserveError:
    """Why a parser rejected `data`."""
    offsets = [offset for word in (b"NaN", b"Infinity") if (offset := data.find(word)) >= 0]
    stray = _NOT_FINITE.search(data, min(offsets)) if offsets else None  # `find` is many times quicker
    if stray and (place := _place_of(data, stray.start())):
        return BadInputError(f"the value at {place} is null, NaN or infinite: every value must be a finite number")
    return BadRequestError(f"the body is not valid JSON: {first_line(complaint)}")


def _place_of(data: bytes, offset: int) -> str | None:
    """Such as `signals[1][40]`, for a byte within lists of numbers."""
    after_key = data.rfind(b":", 0, offset) + 1
    key = re.search(rb'"(\w+)"\s*:$', data[max(0, after_key - 40) : after_key])
    indices: list[int] = []
    for stretch in _FROM_BRACKET.finditer(data, after_key, offset):
        if data[stretch.start()] == ord("["):
            indices.append(0)
        elif indices:
            indices.pop()
        if not 0 < len(indices) <= _MOST_DEPTH:
            return None
        indices[-1] += data.count(b",", *stretch.span())
    return (key[1].decode() if key else "") + "".join(f"[{index}]" for index in indices) if indices else None


def from_base64(text: str) -> bytes:
    """Takes a data URL's prefix, line breaks, the URL-safe alphabet and missing padding."""
    if text[:8].lower().startswith(("http://", "https://", "file://")):
        raise BadInputError("URLs are never fetched: send the file itself")
    if text[:16].lstrip().lower().startswith("data:"):
        text = text.partition(",")[2]
    standard = text.replace("-", "+").replace("_", "/")
    try:
        return pybase64.b64decode(standard, padded=False, ignorechars=b" \t\r\n=")
    except ValueError as error:
        raise BadInputError("it is not valid base64") from error


def number_array(array: simdjson.Array, of_type: Literal["d", "i", "u"] = "d") -> NDArray[Any]:
    """A list of numbers, or nested lists of equal lengths, as doubles or as signed or unsigned 64-bit integers."""
    shape = _shape_of_first_items(array)
    try:
        values = np.frombuffer(array.as_buffer(of_type=of_type), "d" if of_type == "d" else f"{of_type}8")
    except TypeError, ValueError:
        raise BadInputError(f"the value at {_first_stray(array)}: every value must be a finite number") from None
    if len(shape) == 1 and shape[0] in (len(values), _MOST_COUNTED):
        return values
    if len(shape) == 1 or len(values) != np.prod(shape) or not _rows_match(array, shape[1]):
        raise BadInputError("its lists differ in length or depth")
    return values.reshape(shape)


def _shape_of_first_items(item: object) -> list[int]:
    shape: list[int] = []
    while isinstance(item, simdjson.Array):
        if len(shape) == _MOST_DEPTH:
            raise BadInputError(f"its lists are nested more than {_MOST_DEPTH} deep")
        shape.append(len(item))
        item = item[0] if shape[-1] else None
    return shape


def _rows_match(array: simdjson.Array, length: int) -> bool:
    return all(isinstance(row, simdjson.Array) and len(row) == length for row in array)


def _first_stray(array: simdjson.Array, depth: int = 0) -> str | None:
    for index, value in enumerate(array):
        if isinstance(value, simdjson.Array) and depth < _MOST_DEPTH:
            if inner := _first_stray(value, depth + 1):
                return f"[{index}]{inner}"
        elif type(value) not in (int, float):
            return f"[{index}] is " + ("null, NaN or infinite" if value is None else "not a number")
    return None
