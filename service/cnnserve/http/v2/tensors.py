"""An input tensor's contents, from JSON or binary: an array of numbers, or files."""

import math
import re
from typing import Any

import numpy as np
import simdjson
from numpy.typing import NDArray

from cnnserve.errors import BadInputError, BadRequestError
from cnnserve.http.v2.binary import ELEMENT_LENGTH
from cnnserve.http.v2.request import InputTensor
from cnnserve.inputs.formats import BINARY_FORMATS, format_of
from cnnserve.inputs.json_values import from_base64, number_array, parse_json
from cnnserve.limits import Limits, require_within
from cnnserve.serving.signature import DATATYPE_OF, DATATYPES

_BASE64_START = re.compile(r"\s{0,9}(?:data:[^,]{0,99},)?((?:[\w+/-]{4}){2,15})", re.ASCII)


def read_tensor(tensor: InputTensor, binary: memoryview, limits: Limits) -> NDArray[Any] | list[bytes]:
    """`binary` is what follows the request's JSON."""
    if tensor.datatype != "BYTES" and tensor.datatype not in DATATYPES:
        raise BadRequestError(f"an input's `datatype` must be BYTES or one of {', '.join(DATATYPES)}")
    binary_size = tensor.parameters.binary_data_size if tensor.parameters else None
    if len(binary) != (binary_size or 0) or (binary_size is None and not tensor.data):
        raise BadRequestError(f"an input needs `data`, or a `binary_data_size` equal to the {len(binary)} bytes sent")
    listed = None if binary_size is not None else parse_json(bytes(tensor.data), limits.max_samples)
    if binary_size is None and not isinstance(listed, simdjson.Array):
        raise BadRequestError("`data` must be a JSON array")

    count = math.prod(tensor.shape)
    if tensor.datatype == "BYTES":
        require_within(count, limits.max_items, "items", "max_items")
        files = _binary_elements(binary, count) if listed is None else _text_elements(listed, count)
        if len(files) != count:
            raise BadRequestError(f"the shape {tensor.shape} does not match the number of elements sent")
        return files
    dtype = DATATYPES[tensor.datatype]
    flat = binary if listed is None else _cast(number_array(listed).ravel(), dtype)
    if flat.nbytes != count * dtype.itemsize:
        sent = flat.nbytes / dtype.itemsize
        raise BadRequestError(f"the shape {tensor.shape} needs {count} values, but {sent:g} were sent")
    return np.frombuffer(flat, dtype).reshape(tensor.shape)


def _cast(values: NDArray[np.float64], dtype: np.dtype[Any]) -> NDArray[Any]:
    with np.errstate(all="ignore"):
        cast = values.astype(dtype)
    if dtype.kind != "f" and not (cast == values).all():
        raise BadInputError(f"value {int((cast != values).argmax())} does not fit {DATATYPE_OF[dtype]}")
    return cast


def _binary_elements(binary: memoryview, count: int) -> list[bytes]:
    elements: list[bytes] = []
    end = 0
    while end < len(binary) and len(elements) <= count:
        start = end + ELEMENT_LENGTH.size
        end = start + int.from_bytes(binary[end:start], "little")
        if end > len(binary):
            raise BadRequestError("a BYTES element's length runs past the end of the body")
        elements.append(bytes(binary[start:end]))
    return elements


def _text_elements(listed: simdjson.Array, count: int) -> list[bytes]:
    if len(listed) > count:
        return []
    texts = [each[0] if isinstance(each, simdjson.Array) and len(each) == 1 else each for each in listed]
    return [_file_in(text) for text in texts]


def _file_in(text: object) -> bytes:
    """UTF-8, as the protocol says. No binary file is valid UTF-8, so one in base64 is known by its first bytes."""
    if not isinstance(text, str):
        raise BadRequestError("a BYTES element must be a JSON string")
    start = _BASE64_START.match(text)
    is_base64 = start and format_of(from_base64(start[1])) in BINARY_FORMATS
    return from_base64(text) if is_base64 else text.encode()
