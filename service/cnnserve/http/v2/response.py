"""An inference response: tensors as JSON or binary, or as the names of their highest scores."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from cnnserve.answers.result import listed_json
from cnnserve.effort import reserve
from cnnserve.http.replies import Reply
from cnnserve.http.v2.binary import ELEMENT_LENGTH, HEADER_LENGTH
from cnnserve.serving.signature import DATATYPE_OF

_VALUES_IN_STEP = 2**16  # orjson holds the interpreter lock
_BYTES_PER_NUMBER, _BYTES_PER_TEXT = 64, 600  # on the way to the answer's text


@dataclass(slots=True)
class OutputTensor:
    name: str
    values: NDArray[Any]  # of numbers, or of strings as objects
    as_binary: bool


def classification(scores: NDArray[Any], count: int, labels: Sequence[str]) -> NDArray[np.object_]:
    """`value:index:label` for the highest raw scores of each row."""
    reserve(16 * scores.size + _BYTES_PER_TEXT * min(count, scores.shape[-1]) * math.prod(scores.shape[:-1]))
    is_float = scores.dtype.kind == "f"
    reversed_order, spelling = (-scores, "f") if is_float else (~scores, "d")  # `~` cannot overflow or round
    indices = np.argsort(reversed_order, axis=-1, kind="stable")[..., :count]
    values = np.take_along_axis(scores, indices, -1)
    texts = [
        f"{value:{spelling}}:{index}:{labels[index]}" if index < len(labels) else f"{value:{spelling}}:{index}"
        for value, index in zip(values.ravel().tolist(), indices.ravel().tolist(), strict=True)
    ]
    return np.array(texts, object).reshape(indices.shape)


def write_response(head: dict[str, Any], outputs: list[OutputTensor]) -> Reply:
    described, blobs = [], []
    for output in outputs:
        flat, is_text = output.values.ravel(), output.values.dtype == object
        datatype = "BYTES" if is_text else DATATYPE_OF[flat.dtype]
        entry: dict[str, object] = {"name": output.name, "datatype": datatype, "shape": output.values.shape}
        reserve(flat.size * (2 * flat.itemsize if output.as_binary else _BYTES_PER_NUMBER))
        if output.as_binary:
            blobs.append(_with_lengths(flat) if is_text else flat.tobytes())
            entry["parameters"] = {"binary_data_size": len(blobs[-1])}
        else:
            entry["data"] = _listed(flat) if flat.size <= _VALUES_IN_STEP else _in_steps(flat)
        described.append(entry)
    # JSON has no NaN or infinity, so each is written as null.
    header = orjson.dumps(head | {"outputs": described}, option=orjson.OPT_SERIALIZE_NUMPY)
    if not blobs:
        return Reply(header)
    return Reply(b"".join([header, *blobs]), 200, b"application/octet-stream", [(HEADER_LENGTH, b"%d" % len(header))])


def _listed(flat: NDArray[Any]) -> object:
    return flat.tolist() if flat.dtype == object else flat


def _in_steps(flat: NDArray[Any]) -> list[orjson.Fragment]:
    steps = (_listed(flat[start : start + _VALUES_IN_STEP]) for start in range(0, flat.size, _VALUES_IN_STEP))
    return [listed_json(step) for step in steps]


def _with_lengths(texts: NDArray[np.object_]) -> bytes:
    encoded = [text.encode() for text in texts]
    return b"".join(ELEMENT_LENGTH.pack(len(each)) + each for each in encoded)
