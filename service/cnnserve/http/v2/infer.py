"""POST /v2/models/{name}/infer. Numbers go to the graph as they are; BYTES go through the card's preprocessing."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cnnserve.answers.answer import Answer, are_few
from cnnserve.answers.decisions import with_rule
from cnnserve.effort import keep, reserve
from cnnserve.engine.session import Tensors
from cnnserve.errors import BadRequestError
from cnnserve.http.replies import Reply
from cnnserve.http.request import Request
from cnnserve.http.uploads import MOST_UNCLAIMED_BYTES, NamelessFiles, classify
from cnnserve.http.v2.binary import HEADER_LENGTH
from cnnserve.http.v2.request import InferRequest, InputTensor, OutputParameters, RequestedOutput
from cnnserve.http.v2.response import OutputTensor, classification, write_response
from cnnserve.http.v2.tensors import Contents, read_request
from cnnserve.inputs.formats import BINARY_FORMATS, format_of
from cnnserve.inputs.json_values import read_json
from cnnserve.limits import require_within
from cnnserve.serving.served_model import QUICK, ServedModel
from cnnserve.serving.signature import DATATYPE_OF, Signature, fits

# What a body with no JSON stands for.
_RAW_REQUEST = InferRequest((InputTensor([1], "BYTES"),), parameters={"binary_data_output": True})
_NO_PARAMETERS = OutputParameters()
_BYTES_PER_OUTPUT = 20  # in its batch and joined, and as a probability
_MOST_VALUES_WRITTEN_ON_LOOP = 2**13


async def infer(request: Request) -> Reply:
    model, header_length = request.model, request.headers.get(HEADER_LENGTH)
    body = await request.read_body()
    is_small = len(body) <= QUICK.max_body_bytes
    if not (is_small and model.network.is_quick):
        request.watch_caller()
    if is_small:
        asked, contents = _read(model, body, header_length)
    else:
        asked, contents = await request.claim.run(model.on_thread, _read_large, model, body, header_length)

    if isinstance(contents, list):
        options = request.query.options.updated(asked.parameters or {})
        answers = await classify(request, NamelessFiles(contents, options))
        outputs = _logits(model, answers) if are_few(answers) else await model.on_thread(_logits, model, answers)
    else:
        if len(body) + _BYTES_PER_OUTPUT * model.output_values(contents) <= MOST_UNCLAIMED_BYTES:
            outputs = await model.infer(contents)
        else:
            outputs = await request.claim.run(_infer_large, model, contents)
        if request.shadow and np.isfinite(contents).all() and np.isfinite(outputs[0]).all():
            request.shadow.follow_tensor(request.budget, contents, model.network, outputs[0])
    if sum([output.size for output in outputs]) * len(asked.outputs or outputs) <= _MOST_VALUES_WRITTEN_ON_LOOP:
        return _respond(model, asked, outputs)
    return await request.claim.run(model.on_thread, _respond, model, asked, outputs)


async def _infer_large(model: ServedModel, tensor: NDArray[Any]) -> Tensors:
    reserve(tensor.size + _BYTES_PER_OUTPUT * model.output_values(tensor))
    outputs = await model.infer(tensor)
    keep(sum(output.nbytes for output in outputs))
    return outputs


def _read_large(model: ServedModel, body: bytes, header_length: bytes | None) -> tuple[InferRequest, Contents]:
    asked, contents = _read(model, body, header_length)
    if isinstance(contents, list):
        keep(sum(len(each) for each in contents if each is not body))
    else:
        keep(0 if np.may_share_memory(contents, np.frombuffer(body, np.uint8)) else contents.nbytes)
    return asked, contents


def _read(model: ServedModel, body: bytes, header_length: bytes | None) -> tuple[InferRequest, Contents]:
    json_length = len(body) if header_length is None else _json_length(header_length, body)
    if header_length and json_length == 0:
        asked, contents = _RAW_REQUEST, _raw_contents(model.signature, body)
    else:
        reserve(2 * json_length)  # `data` is copied out, and again if it has NaN
        text = body[:json_length]
        asked, contents = read_json(text, model.limits.max_samples, read_request, body, json_length, model.limits)
        _check_names(model.signature, asked)
    if isinstance(contents, list):
        return asked, contents
    _check_tensor(model.signature, contents)
    tensor = model.signature.input.to_graph(contents)
    require_within(len(tensor), model.limits.max_items, "items", "max_items")
    return asked, tensor


def _json_length(header: bytes, body: bytes) -> int:
    if not (header.isdigit() and len(header) <= 12 and int(header) <= len(body)):
        raise BadRequestError("Inference-Header-Content-Length must be a number of bytes within the body")
    return int(header)


def _raw_contents(signature: Signature, body: bytes) -> Contents:
    """A body with no JSON is one example: the tensor if it has that very size, and otherwise a file."""
    shape, dtype = signature.input.shape, signature.input.tensor.dtype
    if shape[0] == -1:
        shape = (1, *shape[1:])
    has_tensors_size = -1 not in shape and len(body) == math.prod(shape) * dtype.itemsize
    if has_tensors_size and format_of(body) not in BINARY_FORMATS:
        return np.frombuffer(body, dtype).reshape(shape)
    return [body]


def _check_names(signature: Signature, asked: InferRequest) -> None:
    if (name := asked.inputs[0].name) != signature.input.tensor.name:
        raise BadRequestError(f"the model's input is named {signature.input.tensor.name!r}, not {name[:100]!r}")
    for output in asked.outputs or ():
        if output.name not in signature.outputs:
            known = ", ".join(signature.outputs)
            raise BadRequestError(f"the model has no output {output.name[:100]!r}: choose from {known}")


def _check_tensor(signature: Signature, tensor: NDArray[Any]) -> None:
    dtype, shape = signature.input.tensor.dtype, signature.input.shape
    if tensor.dtype != dtype:
        raise BadRequestError(f"the model takes {DATATYPE_OF[dtype]}, not {DATATYPE_OF[tensor.dtype]}")
    if not fits(tensor.shape, shape):
        raise BadRequestError(f"the model takes the shape {list(shape)}, not {list(tensor.shape)}")
    if 0 < signature.max_batch_size < len(tensor):
        raise BadRequestError(f"the model's max_batch_size is {signature.max_batch_size}, but {len(tensor)} were sent")


def _logits(model: ServedModel, answers: list[Answer]) -> Tensors:
    for answer in answers:
        model.meters.count_answer(answer)
    return [np.stack([answer.logits() for answer in answers])]


def _respond(model: ServedModel, asked: InferRequest, outputs: Tensors) -> Reply:
    network, signature = model.network, model.signature
    by_name = dict(zip(network.output_names, [with_rule(network.card, outputs[0]), *outputs[1:]], strict=True))
    all_binary = bool(asked.parameters and asked.parameters.get("binary_data_output") is True)
    tensors = []
    for wanted in asked.outputs or [RequestedOutput(name) for name in signature.outputs]:
        port, parameters = signature.outputs[wanted.name], wanted.parameters or _NO_PARAMETERS
        values = port.from_graph(by_name[wanted.name])
        if parameters.classification:
            labels = port.declared.labels or (network.card.labels if network.card else ())
            scores = values.reshape(len(values), -1) if signature.is_batched else values.ravel()
            values = classification(scores, parameters.classification, labels)
        as_binary = all_binary if parameters.binary_data is None else parameters.binary_data
        tensors.append(OutputTensor(wanted.name, values, as_binary))
    head = {"model_name": model.name, "model_version": model.version}
    return write_response(head if asked.id is None else head | {"id": asked.id}, tensors)
