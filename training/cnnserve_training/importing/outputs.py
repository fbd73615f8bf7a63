"""What a foreign model's output means, and how it becomes one logit a class."""

from dataclasses import dataclass

import numpy as np
import onnx
from onnx import TensorProto, helper

from cnnserve.arrays import Floats
from cnnserve.errors import UsageError
from cnnserve_training.graphs.edits import OUTPUT, Step, add_constant, chain

TINY = 1e-12  # keeps the logarithm of a probability finite
_UNBOUNDED = ("Gemm", "MatMul", "Add", "Conv", "BatchNormalization")
_VALUE_KEEPING = ("Reshape", "Flatten", "Squeeze", "Unsqueeze", "Identity", "Cast")
_RANGE_KEEPING = (*_VALUE_KEEPING, "ReduceMean", "GlobalAveragePool")


@dataclass(frozen=True)
class OutputForm:
    width: int  # a single output is the second of two classes
    is_probability: bool
    is_before_sigmoids: bool = False
    multi_label: bool = False

    @staticmethod
    def of(graph: onnx.GraphProto, outputs: Floats, multi_label: bool | None) -> OutputForm:
        """From the graph's last operation, and its outputs on trial inputs. `multi_label` is what the user stated."""
        node = _last_node(graph, skipping=_RANGE_KEEPING)
        last = node.op_type if node else None
        within_0_and_1 = bool(outputs.min() >= 0 and outputs.max() <= 1.001)
        if multi_label and (outputs.shape[1] == 1 or last in ("Softmax", "LogSoftmax")):
            raise UsageError(
                "a model with one output, or that ends in a softmax, chooses one class: it is not multi-label"
            )
        if outputs.shape[1] == 1:
            return OutputForm(1, within_0_and_1 and last not in _UNBOUNDED)
        ends_in_sigmoids = within_0_and_1 and last == "Sigmoid"
        if multi_label or (multi_label is None and ends_in_sigmoids):
            return OutputForm(outputs.shape[1], within_0_and_1 and last not in _UNBOUNDED, multi_label=True)
        return OutputForm(outputs.shape[1], sum_to_one(outputs) or ends_in_sigmoids)

    def as_logits(self, outputs: Floats) -> Floats:
        if self.multi_label and self.is_probability:
            return np.asarray(np.log(outputs + TINY) - np.log((1 - outputs).clip(min=0) + TINY), np.float32)
        if self.width == 1:
            first_class = 1 - outputs if self.is_probability else np.zeros_like(outputs)
            outputs = np.hstack([first_class, outputs])
        return np.log(outputs + np.float32(TINY)) if self.is_probability else outputs

    def without_activation(self, graph: onnx.GraphProto) -> OutputForm | None:
        """Takes a last Softmax or Sigmoid out of the graph, if it has one: int8 cannot hold small probabilities."""
        node = _last_node(graph, skipping=_VALUE_KEEPING)
        if not self.is_probability or node is None or node.op_type not in ("Softmax", "Sigmoid"):
            return None
        is_independent = node.op_type == "Sigmoid" and self.width > 1 and not self.multi_label
        node.op_type = "Identity"
        del node.attribute[:]
        return OutputForm(
            self.width, is_probability=False, is_before_sigmoids=is_independent, multi_label=self.multi_label
        )

    def end_in_logits(self, graph: onnx.GraphProto) -> None:
        """Adds to the graph what `as_logits` does."""

        def with_numbers(operation: str, name: str, numbers: float | list[float]) -> Step:
            return Step(operation, [add_constant(graph, name, numbers, np.float32)])

        flat = add_constant(graph, "flat", [-1, self.width])
        steps = [Step("Cast", attributes={"to": TensorProto.FLOAT}), Step("Reshape", [flat])]
        if self.width == 1 and self.is_probability:
            steps += [with_numbers("Mul", "sides", [-1, 1]), with_numbers("Add", "whole", [1, 0])]
        elif self.width == 1:
            steps.append(with_numbers("Mul", "sides", [0, 1]))
        if self.is_probability and self.multi_label:  # the logit is minus the logarithm of 1 / p - 1
            steps += [with_numbers("Max", "tiny", TINY), Step("Reciprocal"), with_numbers("Sub", "whole", 1)]
            steps += [with_numbers("Max", "least", TINY), Step("Log"), Step("Neg")]
        elif self.is_probability:  # a softmax of their logarithms gives them back
            steps += [with_numbers("Add", "tiny", TINY), Step("Log")]
        if self.is_before_sigmoids:  # the logarithm of each one's sigmoid
            steps += [Step("Neg"), Step("Softplus"), Step("Neg")]
        graph.node.extend(chain(graph.output[0].name, steps, OUTPUT))
        classes = max(2, self.width)
        graph.output[0].CopyFrom(helper.make_tensor_value_info(OUTPUT, TensorProto.FLOAT, ["batch", classes]))


def _last_node(graph: onnx.GraphProto, skipping: tuple[str, ...]) -> onnx.NodeProto | None:
    source = graph.output[0].name
    for node in reversed(graph.node):
        if source in node.output:
            if node.op_type not in skipping:
                last: onnx.NodeProto = node
                return last
            source = node.input[0]
    return None


def sum_to_one(outputs: Floats) -> bool:
    """Whether each row looks like what a softmax gives."""
    return bool(outputs.min() >= 0 and outputs.max() <= 1.001 and np.allclose(outputs.sum(axis=1), 1, atol=0.02))
