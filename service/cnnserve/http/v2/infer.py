"""POST /v2/models/{name}/infer. Numbers go to the graph as they are; BYTES go through the card's preprocessing."""

import math
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cnnserve.api.call import Call
from cnnserve.api.v2_tensors import (
    DATATYPE_OF,
    HEADER_LENGTH,
    InferRequest,
    Wanted,
    classification,
    read_request,
    write_response,
)
from cnnserve.card import InputSpec
from cnnserve.errors import BadInputError, BadRequestError
from cnnserve.http.replies import Reply
from cnnserve.inputs.formats import IMAGE_FORMATS, format_of
from cnnserve.inputs.items import Inputs, split_files
from cnnserve.inputs.options import DEFAULT_OPTIONS, Options
from cnnserve.limits import Limits, require_within
from cnnserve.runtime.model import Model, Tensors
from cnnserve.runtime.predictor import QUICK, Outcome, Predictor
from cnnserve.runtime.registry import Loaded
from cnnserve.runtime.scores import Scores
from cnnserve.runtime.shadow import shadow_files, shadow_tensor


def infer_with(query: dict[str, str]) -> Callable[[Call], Awaitable[Reply]]:
    return partial(_infer, DEFAULT_OPTIONS.updated(query))


async def _infer(options: Options, call: Call) -> Reply:
    predictor, body = call.loaded.predictor, call.body
    small = len(body) <= QUICK.max_body_bytes
    if not (small and predictor.model.light):
        call.watch_caller()
    read = partial(_read, call.loaded, body, call.headers.get(HEADER_LENGTH))
    request, data = read() if small else await predictor.on_thread(read)
    if isinstance(data, list):
        unpack = partial(_unpack, data, options.updated(request.parameters))
        logits, outcome = await predictor.classify(unpack, len(body), partial(_logits, predictor), call.watch_caller)
        outputs = [logits]
        if call.shadow:
            shadow_files(call.shadow, unpack, len(body), outcome)
    else:
        outputs = await predictor.infer(data)
        if call.shadow:
            shadow_tensor(call.shadow, data, predictor.model, outputs[0])
    return _respond(call.loaded, request, outputs)


def _read(loaded: Loaded, body: bytes, header_length: bytes | None) -> tuple[InferRequest, NDArray[Any] | list[bytes]]:
    model, limits = loaded.predictor.model, loaded.predictor.limits
    request = read_request(body, header_length, limits)
    if request.name not in (None, model.input_name):
        raise BadRequestError(f"the model's input is named {model.input_name!r}, not {str(request.name)[:100]!r}")
    names = model.output_names
    if unknown := [wanted.name for wanted in request.outputs if wanted.name not in names]:
        raise BadRequestError(f"the model has no output {unknown[0][:100]!r}: choose from {', '.join(names)}")
    data = _raw(model, request.data) if isinstance(request.data, bytes) else request.data
    if isinstance(data, list):
        return request, data
    return request, _checked(model, data[np.newaxis] if loaded.triton.hides_batch else data, limits)


def _raw(model: Model, body: bytes) -> NDArray[Any] | list[bytes]:
    """A body with no JSON is one example: the tensor if it has that very size, and otherwise a file."""
    shape, dtype = [1, *model.input_shape[1:]], model.input_type
    if -1 not in shape and len(body) == math.prod(shape) * dtype.itemsize:
        if format_of(body) not in {*IMAGE_FORMATS, "NPY", "WAV", "FLAC"}:
            return np.frombuffer(body, dtype).reshape(shape)
    return [body]


def _checked(model: Model, tensor: NDArray[Any], limits: Limits) -> NDArray[Any]:
    dtype, wanted = model.input_type, model.input_shape
    if tensor.dtype != dtype:
        raise BadRequestError(f"the model takes {DATATYPE_OF[dtype]}, not {DATATYPE_OF[tensor.dtype]}")
    if tensor.ndim != len(wanted) or any(size not in (-1, got) for size, got in zip(wanted, tensor.shape, strict=True)):
        raise BadRequestError(f"the model takes the shape {wanted}, not {list(tensor.shape)}")
    require_within(len(tensor), limits.max_items, "items", "max_items")
    if np.count_nonzero(finite := np.isfinite(tensor)) < finite.size:
        raise BadInputError(f"value {int(finite.argmin())} of the input is NaN or infinite")
    return tensor


def _unpack(files: list[bytes], options: Options, spec: InputSpec, limits: Limits) -> Inputs:
    return split_files(spec, [("", content) for content in files], options, limits)


def _logits(predictor: Predictor, outcome: Outcome) -> tuple[NDArray[Any], Outcome]:
    logits = np.stack(outcome.each(Scores.overall_logits))
    predictor.counted(outcome)
    return logits, outcome


def _respond(loaded: Loaded, request: InferRequest, outputs: Tensors) -> Reply:
    predictor, model = loaded.predictor, loaded.predictor.model
    by_name = dict(zip(model.output_names, outputs, strict=True))
    labels = model.card.labels if model.card else loaded.triton.labels
    answered = []
    for wanted in request.outputs or [Wanted(name, request.binary) for name in by_name]:
        tensor = by_name[wanted.name]
        if wanted.classes:
            tensor = classification(tensor.reshape(len(tensor), -1), wanted.classes, labels)
        answered.append((wanted, tensor.ravel() if loaded.triton.hides_batch else tensor))
    head = {"model_name": predictor.name, "model_version": predictor.version}
    return write_response(head if request.id is None else head | {"id": request.id}, answered)
