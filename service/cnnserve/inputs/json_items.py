"""JSON bodies. simdjson reads numbers straight into an array, with no Python object for each."""

import re
from typing import Any

import numpy as np
import pybase64
import simdjson
from numpy.typing import NDArray

from cnnserve.errors import BadInputError, BadRequestError, CnnserveError, about, first_line
from cnnserve.inputs.options import Options
from cnnserve.limits import require_within

_KEYS = ("image", "images", "signal", "signals")
_NOT_JSON_NUMBERS = re.compile(rb"(?<=[\[,\s])(?:NaN|-?Infinity)(?=[\],\s])")
_MOST_KEYS, _MOST_DEPTH = 64, 8

Item = bytes | NDArray[Any]


def parse_json(data: bytes, most_values: int) -> Any:
    """A lazy document. NaN and Infinity, which Python writes but JSON lacks, become null and are refused later."""
    if len(data) > 2 * most_values:
        require_within(data.count(b","), most_values + _MOST_KEYS, "values", "max_samples")
    for attempt in range(2):
        try:
            return simdjson.Parser().parse(_NOT_JSON_NUMBERS.sub(b"null", data) if attempt else data)
        except (ValueError, RuntimeError) as error:
            problem = first_line(error)
    raise BadRequestError(f"the body is not valid JSON: {problem}")


def read_json_items(data: bytes, options: Options, most_items: int, most_values: int) -> tuple[list[Item], Options]:
    document = parse_json(data, most_values)
    if isinstance(document, simdjson.Array):
        return [number_array(document)], options
    names = list(document.keys()) if len(document) <= _MOST_KEYS else []
    keys = [name for name in names if name in _KEYS]
    if len(keys) != 1:
        raise BadRequestError(f"a JSON body needs exactly one of the keys {', '.join(_KEYS)}")
    if len(names) > 1:
        options = options.updated({name: document[name] for name in names if name not in _KEYS and "\0" not in name})
    key, value = keys[0], document[keys[0]]
    if not key.endswith("s"):
        return [_item(key, value)], options
    if not isinstance(value, simdjson.Array) or not len(value):
        raise BadRequestError(f"`{key}` must be a list of at least one item")
    require_within(len(value), most_items, "items", "max_items")
    return [_item(f"{key}[{index}]", each) for index, each in enumerate(value)], options


def _item(place: str, value: object) -> Item:
    try:
        if isinstance(value, str):
            return from_base64(value)
        if place.startswith("signal") and isinstance(value, simdjson.Array):
            return number_array(value)
        raise BadInputError("it must be " + ("a list of numbers" if place.startswith("signal") else "a base64 string"))
    except CnnserveError as error:
        raise about(place, error) from error


def from_base64(text: str) -> bytes:
    """Takes a data URL's prefix, line breaks, the URL-safe alphabet and missing padding."""
    if text[:8].lower().startswith(("http://", "https://", "file://")):
        raise BadInputError("URLs are never fetched: send the file itself")
    if text[:16].lstrip().lower().startswith("data:"):
        text = text.partition(",")[2]
    try:
        return pybase64.b64decode(text, validate=True)
    except ValueError:
        bare = text.encode(errors="replace").translate(bytes.maketrans(b"-_", b"+/"), b" \t\r\n").rstrip(b"=")
    try:
        return pybase64.b64decode(bare + b"=" * (-len(bare) % 4), validate=True)
    except ValueError as error:
        raise BadInputError("it is not valid base64") from error


def number_array(array: Any) -> NDArray[np.float64]:
    """A list of numbers, or nested lists of equal lengths."""
    shape: list[int] = []
    first = array
    while isinstance(first, simdjson.Array):
        if len(shape) == _MOST_DEPTH:
            raise BadInputError(f"its lists are nested more than {_MOST_DEPTH} deep")
        shape.append(len(first))
        first = first[0] if shape[-1] else None
    try:
        values = np.frombuffer(array.as_buffer(of_type="d"))
    except (TypeError, ValueError):
        raise BadInputError(f"the value at {_first_stray(array)}: every value must be a finite number") from None
    if len(shape) == 1 and (len(values) == shape[0] or shape[0] == 2**24 - 1):  # simdjson stops counting there
        return values
    if len(shape) == 1 or len(values) != np.prod(shape) or not _rows_match(array, shape[1]):
        raise BadInputError("its lists differ in length or depth")
    return values.reshape(shape)


def _rows_match(array: Any, length: int) -> bool:
    return all(isinstance(row, simdjson.Array) and len(row) == length for row in array)


def _first_stray(array: Any, depth: int = 0) -> str | None:
    for index, value in enumerate(array):
        if isinstance(value, simdjson.Array) and depth < _MOST_DEPTH:
            if inner := _first_stray(value, depth + 1):
                return f"[{index}]{inner}"
        elif type(value) not in (int, float):
            return f"[{index}] is " + ("null, NaN or infinite" if value is None else "not a number")
    return None
