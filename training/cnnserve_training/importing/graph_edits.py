"""Small tools for adding to an ONNX graph."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, DTypeLike
from onnx import helper, numpy_helper

INPUT, OUTPUT = "input", "logits"


@dataclass(frozen=True)
class Step:
    """An operation on the result of the step before it."""

    operation: str
    operands: list[str] = field(default_factory=list)
    attributes: dict[str, Any] = field(default_factory=dict)


def chain(source: str, steps: list[Step], result: str) -> list[onnx.NodeProto]:
    names = [source, *(f"{result}/step_{number}" for number in range(1, len(steps))), result]
    return [
        helper.make_node(step.operation, [before, *step.operands], [after], **step.attributes)
        for step, before, after in zip(steps, names, names[1:], strict=False)
    ]


def add_constant(graph: onnx.GraphProto, name: str, value: ArrayLike, dtype: DTypeLike = np.int64) -> str:
    graph.initializer.append(numpy_helper.from_array(np.array(value, dtype), name))
    return name
