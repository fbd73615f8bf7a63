"""An input tensor's contents, from JSON or binary: an array of numbers, or files."""

import math
from contextlib import suppress
from typing import Any

import numpy as np
import simdjson
from msgspec import Raw
from numpy.typing import NDArray

from cnnserve.effort import reserve
from cnnserve.errors import BadInputError, BadRequestError
from cnnserve.http.v2.binary import ELEMENT_LENGTH
from cnnserve.http.v2.non_finite import has_non_finite, read_with_non_finite
from cnnserve.http.v2.request import InferRequest, InputTensor, parse_request
from cnnserve.inputs.formats import is_base64_file
from cnnserve.inputs.json_values import from_base64, number_array, parse_json
from cnnserve.limits import Limits, require_within
from cnnserve.serving.signature import DATATYPE_OF, DATATYPES

_LARGEST_EXACT = 2**53 - 1  # of the whole numbers that a double holds

Contents = NDArray[Any] | list[bytes]
_NO_DATA = Raw()


def read_request(body: bytes, json_length: int, limits: Limits) -> tuple[InferRequest, Contents]:
    asked = parse_request(body[:json_length])
    contents = read_tensor(asked.inputs[0], memoryview(body)[json_length:], limits)
    asked.inputs[0].data = _NO_DATA  # it may be most of the body
    return asked, contents


def read_tensor(tensor: InputTensor, binary: memoryview, limits: Limits) -> Contents:
    """`binary` is what follows the request's JSON."""
    if tensor.datatype != "BYTES" and tensor.datatype not in DATATYPES:
        raise BadRequestError(f"an input's `datatype` must be BYTES or one of {', '.join(DATATYPES)}")
    binary_size = tensor.parameters.binary_data_size if tensor.parameters else None
    if len(binary) != (binary_size or 0) or (binary_size is None and not tensor.data):
        raise BadRequestError(f"an input needs `data`, or a `binary_data_size` equal to the {len(binary)} bytes sent")

    count = math.prod(tensor.shape)
    if tensor.datatype == "BYTES":
        require_within(count, limits.max_items, "items", "max_items")
        files = (
            _text_elements(bytes(tensor.data), count, limits)
            if binary_size is None
            else _binary_elements(binary, count)
        )
        if len(files) != count:
            raise BadRequestError(f"the shape {tensor.shape} does not match the number of elements sent")
        return files
    dtype = DATATYPES[tensor.datatype]
    flat = _numbers(bytes(tensor.data), dtype, limits) if binary_size is None else binary
    if flat.nbytes != count * dtype.itemsize:
        sent = flat.nbytes / dtype.itemsize
        raise BadRequestError(f"the shape {tensor.shape} needs {count} values, but {sent:g} were sent")
    return np.frombuffer(flat, dtype).reshape(tensor.shape)


def _listed(text: bytes, limits: Limits) -> simdjson.Array:
    listed = parse_json(text, limits.max_samples)
    if not isinstance(listed, simdjson.Array):
        raise BadRequestError("`data` must be a JSON array")
    return listed


def _numbers(text: bytes, dtype: np.dtype[Any], limits: Limits) -> NDArray[Any]:
    if dtype.kind == "f":
        if has_non_finite(text):
            return read_with_non_finite(text, lambda valid: _floats(_listed(valid, limits), dtype))
        return _floats(_listed(text, limits), dtype)
    if dtype.kind == "b":
        text = text.replace(b"true", b"1").replace(b"false", b"0")
    values = _whole_numbers(_listed(text, limits), dtype)
    cast = values.astype(dtype)
    if (changed := cast != values).any():
        raise _misfit(changed, dtype)
    return cast


def _floats(listed: simdjson.Array, dtype: np.dtype[Any]) -> NDArray[Any]:
    values = number_array(listed).ravel()
    try:
        with np.errstate(over="raise"):
            return values.astype(dtype)
    except FloatingPointError:
        raise _misfit(np.abs(values) > np.finfo(dtype).max, dtype) from None


def _whole_numbers(listed: simdjson.Array, dtype: np.dtype[Any]) -> NDArray[Any]:
    with suppress(BadInputError):
        return number_array(listed, "u" if dtype.kind == "u" else "i").ravel()
    doubles = number_array(listed).ravel()  # some are out of range, or written as 1.0
    if (inexact := (doubles != np.rint(doubles)) | (np.abs(doubles) > _LARGEST_EXACT)).any():
        raise _misfit(inexact, dtype)
    return doubles.astype(np.int64)


def _misfit(marks: NDArray[np.bool_], dtype: np.dtype[Any]) -> BadInputError:
    return BadInputError(f"value {int(marks.argmax())} does not fit {DATATYPE_OF[dtype]}")


def _binary_elements(binary: memoryview, count: int) -> list[bytes]:
    reserve(len(binary))
    elements: list[bytes] = []
    end = 0
    while end < len(binary) and len(elements) <= count:
        start = end + ELEMENT_LENGTH.size
        end = start + int.from_bytes(binary[end:start], "little")
        if end > len(binary):
            raise BadRequestError("a BYTES element's length runs past the end of the body")
        elements.append(bytes(binary[start:end]))
    return elements


def _text_elements(data: bytes, count: int, limits: Limits) -> list[bytes]:
    listed = _listed(data, limits)
    if len(listed) > count:
        return []
    texts = [each[0] if isinstance(each, simdjson.Array) and len(each) == 1 else each for each in listed]
    return [_file_in(text) for text in texts]


def _file_in(text: object) -> bytes:
    """UTF-8, as the protocol says. No binary file is valid UTF-8, so one in base64 is known by its first bytes."""
    if not isinstance(text, str):
        raise BadRequestError("a BYTES element must be a JSON string")
    content = text.encode()
    return from_base64(text) if is_base64_file(content) else content
