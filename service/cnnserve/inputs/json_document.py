"""A JSON document of inputs: a bare list of numbers, or an object with images or signals and their options."""

import re
from typing import Any

import simdjson

from cnnserve.effort import require_time_for, reserve
from cnnserve.errors import BadInputError, BadRequestError, CnnserveError, about
from cnnserve.inputs.json_values import MOST_KEYS, from_base64, number_array, parse_json
from cnnserve.inputs.options import Options
from cnnserve.inputs.sources import SEND_TO_V2, Source
from cnnserve.limits import require_within

_KEYS = ("image", "images", "signal", "signals")
_TENSOR_KEYS = frozenset({"instances", "inputs"})  # of TensorFlow Serving, and of KServe's two protocols
_NAN_RUN = re.compile(rb"(?:,\s*+(?:NaN|\[\s*+NaN(?:\s*+,\s*+NaN)*+\s*+\]))++\s*+(?P<ending>\])?")  # samples, or rows


def read_document(data: bytes, options: Options, most_items: int, most_values: int) -> tuple[list[Source], Options]:
    """The inputs, and `options` as the document overrides them."""
    try:
        document = parse_json(data, most_values)
    except BadInputError as at_first_nan:
        document = parse_json(_without_padding(data), most_values)
        try:
            return _inputs_in(document, options, most_items)
        except BadInputError:  # such as lists of different lengths, where only some channels end in NaN
            raise at_first_nan from None
    return _inputs_in(document, options, most_items)


def _inputs_in(document: Any, options: Options, most_items: int) -> tuple[list[Source], Options]:
    if isinstance(document, simdjson.Array):
        return [number_array(document)], options
    names = list(document.keys()) if len(document) <= MOST_KEYS else []
    keys = [name for name in names if name in _KEYS]
    if len(keys) != 1:
        needs = f"a JSON body needs exactly one of the keys {', '.join(_KEYS)}"
        if foreign := _TENSOR_KEYS.intersection(names):
            raise BadRequestError(f"{needs}. `{min(foreign)}` belongs to TensorFlow Serving or KServe", SEND_TO_V2)
        raise BadRequestError(needs)
    if len(names) > 1:
        options = options.updated({name: document[name] for name in names if name not in _KEYS and "\0" not in name})
    key, value = keys[0], document[keys[0]]
    if not key.endswith("s"):
        return [_source(key, value)], options
    if not isinstance(value, simdjson.Array) or not len(value):
        raise BadRequestError(f"`{key}` must be a list of at least one item")
    require_within(len(value), most_items, "items", "max_items")
    return [_source(f"{key}[{index}]", each) for index, each in enumerate(value)], options


def _without_padding(data: bytes) -> bytes:
    """Python writes a padded series' NaN, although JSON lacks it. A NaN anywhere else is left to be reported."""
    require_time_for(data.count(b"]"))
    reserve(3 * len(data))
    pieces, kept_from = [], 0
    for run in _NAN_RUN.finditer(data):
        if run["ending"] is None:
            break
        pieces.append(data[kept_from : run.start()])
        kept_from = run.start("ending")
    return b"".join([*pieces, data[kept_from:]])


def _source(place: str, value: object) -> Source:
    is_signal = place.startswith("signal")
    try:
        if isinstance(value, str):
            return from_base64(value)
        if is_signal and isinstance(value, simdjson.Array):
            return number_array(value)
        if isinstance(value, simdjson.Array):
            raise BadInputError("it must be an image file in base64, not a list of pixels", SEND_TO_V2)
        raise BadInputError("it must be a list of numbers" if is_signal else "it must be a base64 string")
    except CnnserveError as error:
        raise about(place, error) from error
