"""Reads anyone's ONNX classifier, and works out the input that it takes."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper

from cnnserve.errors import BadModelError, UsageError, first_line
from cnnserve_training.importing.preprocessing import Preprocessing
from cnnserve_training.options import option

_LEAST_OPSET, _LEAST_IR_VERSION = 13, 7


@dataclass(frozen=True)
class ForeignGraph:
    model: onnx.ModelProto
    shape: tuple[int, ...]  # of one example, channels first
    channels_last: bool = False
    element_type: int = onnx.TensorProto.FLOAT
    fixed_batch: int | None = None

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(helper.tensor_dtype_to_np_dtype(self.element_type))

    @property
    def takes_integers(self) -> bool:
        return self.dtype.kind in "iu"


def read_foreign(path: Path, stated: Preprocessing) -> ForeignGraph:
    model = _load(path)
    tensor = _only_input(model.graph).type.tensor_type
    declared = [each.dim_value if each.dim_value > 0 else None for each in tensor.shape.dim]  # None where it is free
    if len(declared) not in (3, 4):
        raise BadModelError(f"its input has {len(declared)} axes, but an image's has 4 and a signal's 3")
    batch, *dims = declared
    channels_last = _is_channels_last(dims) if stated.channels_last is None else stated.channels_last
    channels, sizes = (dims[-1], dims[:-1]) if channels_last else (dims[0], dims[1:])
    wanted = [channels or stated.channels, *(stated.sizes(len(sizes)) or sizes)]
    shape = tuple(size for size in wanted if size)
    if len(shape) < len(dims):
        raise UsageError(
            f"the graph leaves its input's size free: give the one that it was trained at with {option('size')}"
        )
    return ForeignGraph(model, shape, channels_last, tensor.elem_type, batch)


def _load(path: Path) -> onnx.ModelProto:
    try:
        model = onnx.load(path)  # takes in external weights, from the model's own folder only
        opset = max(each.version for each in model.opset_import if each.domain in ("", "ai.onnx"))
        if opset < _LEAST_OPSET:
            model = onnx.version_converter.convert_version(model, _LEAST_OPSET)
    except Exception as error:  # protobuf's, the checker's or the converter's
        raise BadModelError(f"{path} cannot be read as ONNX: {first_line(error)}") from error
    model.ir_version = max(model.ir_version, _LEAST_IR_VERSION)
    return model


def _only_input(graph: onnx.GraphProto) -> onnx.ValueInfoProto:
    """Old exporters list the weights as inputs too. Those are dropped from the list."""
    weights = {each.name for each in graph.initializer}
    inputs: list[onnx.ValueInfoProto] = [each for each in graph.input if each.name not in weights]
    if len(inputs) != 1:
        raise BadModelError(f"a classifier has one input, but this model has {len(inputs)}")
    graph.ClearField("input")
    graph.input.extend(inputs)
    return inputs[0]


def _is_channels_last(dims: list[int | None]) -> bool:
    first, last = dims[0] or math.inf, dims[-1] or math.inf
    if len(dims) == 3:  # a picture has one channel or three
        if (first in (1, 3)) != (last in (1, 3)):
            return last in (1, 3)
    else:  # a signal has far more samples than channels
        shorter, longer = sorted((first, last))
        if shorter < math.inf and longer >= 4 * shorter:
            return last < first
    raise UsageError(
        f"its input's shape {dims} does not tell where the channels are: say with {option('channels_last')} "
        "or its opposite"
    )
