"""The Open Inference Protocol's tensors: JSON and binary, in and out."""

import math
import struct
from dataclasses import dataclass
from typing import Any

import numpy as np
import orjson
import simdjson
from numpy.typing import NDArray

from cnnserve.errors import BadInputError, BadRequestError
from cnnserve.http.replies import Reply
from cnnserve.inputs.formats import IMAGE_FORMATS, format_of
from cnnserve.inputs.json_items import from_base64, number_array, parse_json
from cnnserve.limits import Limits, require_within

DATATYPES: dict[str, np.dtype[Any]] = {
    f"{prefix}{bits}": np.dtype(f"<{kind}{bits // 8}")
    for prefix, kind, widths in (
        ("FP", "f", (16, 32, 64)),
        ("INT", "i", (8, 16, 32, 64)),
        ("UINT", "u", (8, 16, 32, 64)),
    )
    for bits in widths
} | {"BOOL": np.dtype(bool)}
DATATYPE_OF = {dtype: name for name, dtype in DATATYPES.items()}
HEADER_LENGTH = b"inference-header-content-length"
_LENGTH = struct.Struct("<I")
_MOST_MEMBERS = 64
_SCALARS = (str, int, float)

Members = dict[str, Any]


@dataclass(slots=True)
class Wanted:
    name: str
    binary: bool
    classes: int = 0


@dataclass(slots=True)
class InferRequest:
    id: str | None
    name: str | None  # None for a raw request, whose body is the input alone
    data: NDArray[Any] | list[bytes] | bytes
    outputs: list[Wanted]
    binary: bool
    parameters: Members


def read_request(body: bytes, header_length: bytes | None, limits: Limits) -> InferRequest:
    if header_length is not None and not (header_length.isdigit() and int(header_length[:12]) <= len(body)):
        raise BadRequestError("Inference-Header-Content-Length must be a number of bytes within the body")
    if (split := len(body) if header_length is None else int(header_length[:12])) == 0 and header_length:
        return InferRequest(None, None, body, [], True, {})
    document = _members(parse_json(body[:split], limits.max_samples), "the request")
    inputs = _field(document, "inputs", simdjson.Array)
    if inputs is None or len(inputs) != 1:
        raise BadRequestError("`inputs` must list exactly one tensor")
    tensor, parameters = _members(inputs[0], "an input"), _parameters(document)
    binary = parameters.get("binary_data_output") is True
    listed = _field(document, "outputs", simdjson.Array) or []
    if len(listed) > 64:
        raise BadRequestError("`outputs` lists more than 64 tensors")
    outputs = [_wanted(_members(each, "an output"), binary) for each in listed]
    data = _data(tensor, memoryview(body)[split:], limits)
    return InferRequest(
        _field(document, "id", str), _field(tensor, "name", str) or "", data, outputs, binary, parameters
    )


def _typed(value: Any, kind: type, what: str) -> Any:
    if not isinstance(value, kind):
        raise BadRequestError(f"{what} must be a JSON {'string' if kind is str else kind.__name__.lower()}")
    return value


def _members(value: Any, what: str) -> Members:
    """Nested values stay lazy. Asking simdjson itself for a missing key throws in C++, which is slow."""
    if len(_typed(value, simdjson.Object, what)) > _MOST_MEMBERS:
        raise BadRequestError(f"{what} has more than {_MOST_MEMBERS} keys")
    return {name: value[name] for name in value if "\0" not in name}


def _field(parent: Members, name: str, kind: type) -> Any:
    return None if (value := parent.get(name)) is None else _typed(value, kind, f"`{name}`")


def _parameters(parent: Members) -> Members:
    if (found := parent.get("parameters")) is None:
        return {}
    return {name: value for name, value in _members(found, "`parameters`").items() if isinstance(value, _SCALARS)}


def _wanted(output: Members, binary: bool) -> Wanted:
    parameters = _parameters(output)
    if type(classes := parameters.get("classification", 0)) is not int or classes < 0:
        raise BadRequestError("`classification` must be a count of classes")
    return Wanted(_field(output, "name", str) or "", bool(parameters.get("binary_data", binary)), classes)


def _data(tensor: Members, binary: memoryview, limits: Limits) -> NDArray[Any] | list[bytes]:
    listed, datatype = _field(tensor, "shape", simdjson.Array), _field(tensor, "datatype", str)
    shape = list(listed) if listed is not None and len(listed) <= 8 else []
    if not shape or not all(type(size) is int and 0 < size < 2**31 for size in shape):
        raise BadRequestError("an input's `shape` must list positive whole numbers")
    if datatype != "BYTES" and datatype not in DATATYPES:
        raise BadRequestError(f"an input's `datatype` must be BYTES or one of {', '.join(DATATYPES)}")
    size, values = _parameters(tensor).get("binary_data_size"), _field(tensor, "data", simdjson.Array)
    if (size is None and values is None) or len(binary) != (size or 0):
        raise BadRequestError(f"an input needs `data`, or a `binary_data_size` equal to the {len(binary)} bytes sent")
    count = math.prod(shape)
    if datatype == "BYTES":
        require_within(count, limits.max_items, "items", "max_items")
        files = _texts(values, count) if size is None else _elements(binary, count)
        if len(files) != count:
            raise BadRequestError(f"the shape {shape} does not match the number of elements sent")
        return files
    dtype = DATATYPES[datatype]
    flat = _cast(number_array(values).ravel(), dtype) if size is None else binary
    if flat.nbytes != count * dtype.itemsize:
        raise BadRequestError(f"the shape {shape} needs {count} values, but {flat.nbytes / dtype.itemsize:g} were sent")
    return np.frombuffer(flat, dtype).reshape(shape)


def _cast(values: NDArray[np.float64], dtype: np.dtype[Any]) -> NDArray[Any]:
    with np.errstate(all="ignore"):
        cast = values.astype(dtype)
    if dtype.kind != "f" and not (cast == values).all():
        raise BadInputError(f"value {int((cast != values).argmax())} does not fit {DATATYPE_OF[dtype]}")
    return cast


def _elements(binary: memoryview, count: int) -> list[bytes]:
    elements: list[bytes] = []
    start = 0
    while start < len(binary) and len(elements) <= count:
        end = start + 4 + int.from_bytes(binary[start : start + 4], "little")
        if end > len(binary):
            raise BadRequestError("a BYTES element's length runs past the end of the body")
        elements.append(bytes(binary[start + 4 : end]))
        start = end
    return elements


def _texts(values: Any, count: int) -> list[bytes]:
    """UTF-8, as the protocol says. No image is valid UTF-8, so an image in base64 is taken too."""
    if len(values) > count:
        return []
    rows = [each[0] if isinstance(each, simdjson.Array) and len(each) == 1 else each for each in values]
    return [_text(_typed(each, str, "a BYTES element")) for each in rows]


def _text(text: str) -> bytes:
    try:
        if format_of(decoded := from_base64(text)) in {*IMAGE_FORMATS, "NPY", "WAV", "FLAC"}:
            return decoded
    except BadInputError:
        pass
    return text.encode()


def classification(scores: NDArray[Any], count: int, labels: tuple[str, ...] | list[str]) -> NDArray[np.object_]:
    """`value:index:label` for the highest raw scores of each row."""
    order = np.argsort(-scores.astype(np.float64), axis=-1, kind="stable")[..., :count]
    pairs = zip(np.take_along_axis(scores, order, -1).ravel().tolist(), order.ravel().tolist(), strict=True)
    texts = [f"{value:f}:{index}" + (f":{labels[index]}" if index < len(labels) else "") for value, index in pairs]
    return np.array(texts, object).reshape(order.shape)


def write_response(head: dict[str, Any], outputs: list[tuple[Wanted, NDArray[Any]]]) -> Reply:
    described, blobs = [], []
    for wanted, tensor in outputs:
        text = tensor.dtype == object
        entry = {"name": wanted.name, "datatype": "BYTES" if text else DATATYPE_OF[tensor.dtype], "shape": tensor.shape}
        if not wanted.binary:
            described.append(entry | {"data": tensor.ravel().tolist() if text else tensor.ravel()})
            continue
        encoded = [each.encode() for each in tensor.ravel()] if text else []
        blobs.append(b"".join(_LENGTH.pack(len(each)) + each for each in encoded) if text else tensor.tobytes())
        described.append(entry | {"parameters": {"binary_data_size": len(blobs[-1])}})
    header = orjson.dumps(head | {"outputs": described}, option=orjson.OPT_SERIALIZE_NUMPY)
    if not blobs:
        return Reply(header)
    return Reply(b"".join([header, *blobs]), 200, b"application/octet-stream", [(HEADER_LENGTH, b"%d" % len(header))])
