"""Appending standard ONNX nodes to a graph."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx import helper, numpy_helper


class Nodes:
    def __init__(self, model: onnx.ModelProto, prefix: str = "unfamiliarity/") -> None:
        self.model, self._prefix = model, prefix
        # The graph may have such nodes already, from an earlier run.
        names = [each.name for each in model.graph.initializer] + [
            name for node in model.graph.node for name in node.output
        ]
        numbered = (re.match(prefix + r"(\d+)_", name) for name in names)
        self._count = max((int(match[1]) for match in numbered if match), default=0)

    def add(self, operation: str, *inputs: str, **attributes: Any) -> str:
        output = self._name(operation)
        self.model.graph.node.append(helper.make_node(operation, inputs, [output], output, **attributes))
        return output

    def floats(self, values: ArrayLike) -> str:
        return self.constant(np.asarray(values, np.float32))

    def integers(self, values: ArrayLike) -> str:
        return self.constant(np.asarray(values, np.int64))

    def constant(self, values: np.ndarray) -> str:
        name = self._name("constant")
        self.model.graph.initializer.append(numpy_helper.from_array(values, name))
        return name

    def renamed(self, tensor: str) -> str:
        """Frees its name for a tensor that is to take its place."""
        name = self._name("earlier")
        for names in (each for node in self.model.graph.node for each in (node.input, node.output)):
            names[:] = [name if each == tensor else each for each in names]
        return name

    def joined(self, tensors: Sequence[str]) -> str:
        return tensors[0] if len(tensors) == 1 else self.add("Concat", *tensors, axis=1)

    def affine(self, rows: str, weights: ArrayLike, offsets: ArrayLike) -> str:
        return self.add("Gemm", rows, self.floats(weights), self.floats(offsets))

    def reduced(self, operation: str, tensor: str, axis: int, keepdims: int = 1) -> str:
        opset = max(each.version for each in self.model.opset_import if each.domain in ("", "ai.onnx"))
        if opset >= 18:
            return self.add(operation, tensor, self.integers([axis]), keepdims=keepdims)
        return self.add(operation, tensor, axes=[axis], keepdims=keepdims)

    def end_in(self, name: str, place: int, width: int) -> None:
        """The last node's result becomes the graph's output at `place`, in place of any that was there."""
        graph = self.model.graph
        graph.node[-1].output[0] = name
        output = graph.output[place] if place < len(graph.output) else graph.output.add()
        output.CopyFrom(helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["batch", width]))

    def _name(self, hint: str) -> str:
        self._count += 1
        return f"{self._prefix}{self._count}_{hint}"
