"""An inference request's JSON, checked against its schema."""

from contextlib import suppress
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Raw, Struct

from cnnserve.errors import BadRequestError
from cnnserve.http.v2.non_finite import with_digits
from cnnserve.inputs.json_values import not_json

_MOST_BYTES_BESIDE_DATA = 2**16
_BYTE_ORDER_MARK = b"\xef\xbb\xbf"

Count = Annotated[int, Meta(ge=0)]
Size = Annotated[int, Meta(gt=0, lt=2**31)]


class InputParameters(Struct):
    binary_data_size: Count | None = None


class InputTensor(Struct):
    shape: Annotated[list[Size], Meta(min_length=1, max_length=8)]
    datatype: str
    name: str = ""
    parameters: InputParameters | None = None
    data: Raw = Raw()  # left as text, so that its numbers can go straight into an array


class OutputParameters(Struct):
    binary_data: bool | None = None
    classification: Count = 0


class RequestedOutput(Struct):
    name: str
    parameters: OutputParameters | None = None


class InferRequest(Struct):
    inputs: tuple[InputTensor]  # exactly one
    id: str | None = None
    outputs: Annotated[list[RequestedOutput], Meta(max_length=64)] | None = None
    parameters: dict[str, Any] | None = None


class _OnlyData(Struct):
    data: Raw = Raw()


class _OnlyInputs(Struct):
    inputs: tuple[_OnlyData]


_REQUEST, _ONLY_INPUTS = msgspec.json.Decoder(InferRequest), msgspec.json.Decoder(_OnlyInputs)


def parse_request(text: bytes) -> InferRequest:
    text = text.removeprefix(_BYTE_ORDER_MARK)
    try:
        with suppress(msgspec.DecodeError):
            return _decoded(text)
        return _decoded_around_data(text)
    except msgspec.ValidationError as error:
        raise BadRequestError(f"the request does not follow the protocol, with one input tensor: {error}") from None
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise not_json(text, error) from None


def _decoded(text: bytes) -> InferRequest:
    if len(text) > _MOST_BYTES_BESIDE_DATA:  # all but the data becomes Python objects, many times its size
        data = _ONLY_INPUTS.decode(text).inputs[0].data
        if len(text) - len(data) > _MOST_BYTES_BESIDE_DATA:
            raise BadRequestError(f"the request has over {_MOST_BYTES_BESIDE_DATA:,} bytes of JSON beside `data`")
    return _REQUEST.decode(text)


def _decoded_around_data(text: bytes) -> InferRequest:
    """For data with NaN or Infinity in it, which the decoder cannot pass over."""
    valid = with_digits(text)
    if not (data := bytes(_ONLY_INPUTS.decode(valid).inputs[0].data)):
        return _decoded(text)
    start = valid.index(data)
    end = start + len(data)
    request = _decoded(text[:start] + b"[]" + text[end:])
    request.inputs[0].data = Raw(text[start:end])
    return request
