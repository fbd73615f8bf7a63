"""Rewrites anyone's ONNX classifier to the standard form: float32 [batch, C, ...] in, logits out."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

from cnnserve.card import Floats, reference_inputs
from cnnserve.engine.session import Session
from cnnserve.errors import BadModelError, UsageError, first_line

_INPUT, _OUTPUT = "input", "logits"
_LEAST_OPSET = 13


@dataclass(frozen=True)
class Foreign:
    graph: onnx.ModelProto
    shape: tuple[int, ...]  # of one example, channels first
    channels_last: bool
    element_type: int
    fixed_batch: int | None

    @property
    def takes_integers(self) -> bool:
        return helper.tensor_dtype_to_np_dtype(self.element_type).kind in "iu"


def read_foreign(path: Path, size: list[float] | None, channels_last: bool | None) -> Foreign:
    try:
        graph = onnx.load(path)  # takes in external weights, from the model's own folder only
        if max(each.version for each in graph.opset_import if each.domain in ("", "ai.onnx")) < _LEAST_OPSET:
            graph = onnx.version_converter.convert_version(graph, _LEAST_OPSET)
    except Exception as error:  # protobuf's, the checker's or the converter's
        raise BadModelError(f"{path} cannot be read as ONNX: {first_line(error)}") from error
    weights = {each.name for each in graph.graph.initializer}
    inputs = [each for each in graph.graph.input if each.name not in weights]
    if len(inputs) != 1:
        raise BadModelError(f"a classifier has one input, but this model has {len(inputs)}")
    graph.graph.ClearField("input")  # old exporters list the weights as inputs too
    graph.graph.input.extend(inputs)
    graph.ir_version = max(graph.ir_version, 7)
    batch, *dims = [
        each.dim_value if each.dim_value > 0 else None for each in inputs[0].type.tensor_type.shape.dim
    ] or [None]
    if len(dims) not in (2, 3):
        raise BadModelError(f"its input has {len(dims) + 1} axes, but an image's has 4 and a signal's 3")
    last = _is_channels_last(dims) if channels_last is None else channels_last
    channels, *sizes = [dims[-1], *dims[:-1]] if last else dims
    if size:
        sizes[:] = [int(each) for each in (size * 2 if len(size) == 1 else size)][: len(sizes)]
    if channels is None or not all(sizes):
        raise UsageError(
            "the graph leaves its input's size free: give the one that it was trained at, like --size 224x224"
        )
    return Foreign(graph, (channels, *(each or 0 for each in sizes)), last, inputs[0].type.tensor_type.elem_type, batch)


def _is_channels_last(dims: list[int | None]) -> bool:
    first, last = dims[0] or np.inf, dims[-1] or np.inf
    if len(dims) == 3 and (first in (1, 3)) != (last in (1, 3)):
        return last in (1, 3)
    if len(dims) == 2 and max(first, last) >= 4 * min(first, last) != np.inf:
        return last < first
    raise UsageError(f"its input's shape {dims} does not tell where the channels are: give --[no-]channels-last")


def standardised(foreign: Foreign, bgr: bool) -> onnx.ModelProto:
    """Checked against the original on the same inputs, or an error."""
    trial = reference_inputs(2, 3, foreign.shape)
    trial = np.rint(np.abs(trial) * 60).clip(max=127) if foreign.takes_integers else trial
    expected = _original_outputs(foreign, trial[:, ::-1] if bgr else trial)
    nature = _nature(foreign.graph, expected)
    for free_batch in (_with_free_batch, _in_a_loop):
        graph = onnx.compose.add_prefix(foreign.graph, "imported/")
        del graph.graph.value_info[:], graph.graph.output[1:]
        free_batch(graph.graph, foreign.fixed_batch)
        _adapt_input(graph.graph, foreign, bgr)
        _adapt_output(graph.graph, nature, expected.shape[1])
        if _agrees(graph, trial, _as_logits(expected, nature)):
            return graph
    raise BadModelError("the model could not be given a free batch size without changing its outputs")


def _original_outputs(foreign: Foreign, trial: Floats) -> NDArray[Any]:
    session = Session(foreign.graph.SerializeToString())
    laid_out = np.moveaxis(trial, 1, -1) if foreign.channels_last else trial
    rows = laid_out.astype(helper.tensor_dtype_to_np_dtype(foreign.element_type))[:, np.newaxis]
    copies = foreign.fixed_batch or 1
    try:
        runs = [session.run(row.repeat(copies, axis=0)) for row in rows]
    except Exception as error:
        raise BadModelError(f"the model fails on an input of shape {rows.shape[1:]}: {first_line(error)}") from error
    # Some exporters put the class number first and the scores after it.
    scored = [index for index, out in enumerate(runs[0]) if isinstance(out, np.ndarray) and out.dtype.kind == "f"]
    if not scored or sum(size > 1 for size in runs[0][scored[0]].shape[1:]) > 1:
        raise BadModelError("the model has no output with one score for each class, so it is not a classifier")
    del foreign.graph.graph.output[: scored[0]]
    return np.stack([run[scored[0]].reshape(copies, -1)[0] for run in runs]).astype(np.float32)


def _nature(graph: onnx.ModelProto, outputs: NDArray[Any]) -> str:
    shares = outputs.min() >= 0 and outputs.max() <= 1.001
    last = next((node.op_type for node in graph.graph.node if graph.graph.output[0].name in node.output), None)
    if outputs.shape[1] == 1:
        return "one probability" if shares and last not in ("Gemm", "MatMul", "Add") else "one logit"
    return (
        "probabilities"
        if shares and (np.allclose(outputs.sum(axis=1), 1, atol=0.02) or last == "Sigmoid")
        else "logits"
    )


def _as_logits(outputs: NDArray[Any], nature: str) -> NDArray[Any]:
    if nature.startswith("one"):
        outputs = np.hstack([1 - outputs if nature == "one probability" else outputs * 0, outputs])
    return np.log(outputs + np.float32(1e-12)) if "probabilit" in nature else outputs


def _with_free_batch(graph: onnx.GraphProto, fixed: int | None) -> None:
    """A fixed batch size lives on as the first number of Reshape's targets. A 0 there copies the input's."""
    constants = {each.name: each for each in graph.initializer}
    constants |= {node.output[0]: node.attribute[0].t for node in graph.node if node.op_type == "Constant"}
    for number, node in enumerate(graph.node):
        if fixed and node.op_type == "Reshape" and node.input[0] not in constants and node.input[1] in constants:
            if (target := numpy_helper.to_array(constants[node.input[1]]).tolist()) and target[0] == fixed:
                node.input[1] = _constant(graph, f"free_shape_{number}", np.array([0, *target[1:]], np.int64))
                del node.attribute[:]  # allowzero


def _in_a_loop(graph: onnx.GraphProto, fixed: int | None) -> None:
    """Slower, but right for any graph: each example goes through it alone."""
    source, result = graph.input[0], graph.output[0]
    rank, row_type = len(source.type.tensor_type.shape.dim), source.type.tensor_type.elem_type
    zero, one = (_constant(graph, f"number_{each}", np.array([each], np.int64)) for each in (0, 1))
    copies = _constant(graph, "copies", np.array([fixed or 1] + [1] * (rank - 1), np.int64))
    nodes = [
        helper.make_node("Unsqueeze", ["row", zero], ["one_row"]),
        helper.make_node("Tile", ["one_row", copies], [source.name]),
        *graph.node,
        helper.make_node(
            "Reshape", [result.name, _constant(graph, "by_copy", np.array([fixed or 1, -1], np.int64))], ["copied"]
        ),
        helper.make_node("Slice", ["copied", zero, one, zero], ["row_scores"]),
    ]
    row = helper.make_tensor_value_info("row", row_type, None)
    scores = helper.make_tensor_value_info("row_scores", result.type.tensor_type.elem_type, None)
    body = helper.make_graph(nodes, "one_example", [row], [scores])
    source.name, result.name = "rows", "all_scores"
    del graph.node[:]
    graph.node.append(helper.make_node("Scan", ["rows"], ["all_scores"], body=body, num_scan_inputs=1))


def _adapt_input(graph: onnx.GraphProto, foreign: Foreign, bgr: bool) -> None:
    steps: list[tuple[str, list[str], dict[str, Any]]] = []
    if bgr:
        steps.append(("Gather", [_constant(graph, "blue_first", np.array([2, 1, 0], np.int64))], {"axis": 1}))
    if foreign.channels_last:
        steps.append(("Transpose", [], {"perm": [0, *range(2, len(foreign.shape) + 1), 1]}))
    if foreign.takes_integers:
        span = np.iinfo(helper.tensor_dtype_to_np_dtype(foreign.element_type))
        ends = [
            _constant(graph, name, np.array(end, np.float32)) for name, end in (("least", span.min), ("most", span.max))
        ]
        steps += [("Round", [], {}), ("Clip", ends, {})]
    steps.append(("Cast", [], {"to": foreign.element_type}))
    nodes = [*_chain(_INPUT, steps, graph.input[0].name), *graph.node]
    del graph.node[:]
    graph.node.extend(nodes)
    graph.input[0].CopyFrom(helper.make_tensor_value_info(_INPUT, TensorProto.FLOAT, ["batch", *foreign.shape]))


def _adapt_output(graph: onnx.GraphProto, nature: str, width: int) -> None:
    def number(name: str, value: object) -> list[str]:
        return [_constant(graph, name, np.array(value, np.float32))]

    flat = _constant(graph, "flat", np.array([-1, width], np.int64))
    steps: list[tuple[str, list[str], dict[str, Any]]] = [
        ("Cast", [], {"to": TensorProto.FLOAT}),
        ("Reshape", [flat], {}),
    ]
    if nature == "one probability":
        steps += [("Mul", number("sides", [-1, 1]), {}), ("Add", number("whole", [1, 0]), {})]
    elif nature == "one logit":
        steps.append(("Mul", number("sides", [0, 1]), {}))
    if "probabilit" in nature:  # a softmax of these gives them back
        steps += [("Add", number("tiny", 1e-12), {}), ("Log", [], {})]
    graph.node.extend(_chain(graph.output[0].name, steps, _OUTPUT))
    graph.output[0].CopyFrom(helper.make_tensor_value_info(_OUTPUT, TensorProto.FLOAT, ["batch", max(2, width)]))


def _chain(source: str, steps: list[tuple[str, list[str], dict[str, Any]]], result: str) -> list[onnx.NodeProto]:
    names = [source, *(f"{result}/step_{number}" for number in range(1, len(steps))), result]
    return [
        helper.make_node(operation, [names[number], *more], [names[number + 1]], **attributes)
        for number, (operation, more, attributes) in enumerate(steps)
    ]


def _constant(graph: onnx.GraphProto, name: str, value: NDArray[Any]) -> str:
    graph.initializer.append(numpy_helper.from_array(value, name))
    return name


def _agrees(graph: onnx.ModelProto, trial: Floats, expected: NDArray[Any]) -> bool:
    try:
        session = Session(graph.SerializeToString())
        found = [session.run(batch)[0] for batch in (trial[:1], trial)]
    except Exception:
        return False
    tolerance = 2e-3 * max(1, np.ptp(expected))
    return all(
        each.shape == expected[:size].shape and np.abs(each - expected[:size]).max() <= tolerance
        for each, size in zip(found, (1, len(trial)), strict=True)
    )
