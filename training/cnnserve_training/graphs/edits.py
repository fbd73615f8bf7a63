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


def drop_unused_nodes(graph: onnx.GraphProto) -> None:
    """Keeps those that the outputs depend on."""
    needed = {each.name for each in graph.output}
    unused = set(range(len(graph.node)))
    while found := {at for at in sorted(unused, reverse=True) if _take_if_needed(graph.node[at], needed)}:
        unused -= found  # once is enough unless the nodes are out of order, which ONNX Runtime allows
    for at in sorted(unused, reverse=True):
        del graph.node[at]


def _take_if_needed(node: onnx.NodeProto, needed: set[str]) -> bool:
    if needed.isdisjoint(node.output):
        return False
    needed.update(_names_read_by(node))
    return True


def _names_read_by(node: onnx.NodeProto) -> set[str]:
    """The body of a loop or a branch reads names from outside it."""
    inner_nodes = [inner for attribute in node.attribute for inner in attribute.g.node]
    return set(node.input).union(*map(_names_read_by, inner_nodes))
