"""Two ways to free the batch size of a graph that was exported with a fixed one. Both work in place."""

import onnx
from onnx import helper, numpy_helper

from cnnserve_training.graphs.edits import add_constant


def free_the_reshapes(graph: onnx.GraphProto, fixed_batch: int | None) -> None:
    """A fixed batch size lives on as the first number of Reshape's targets. A 0 there copies the input's."""
    if fixed_batch is None:
        return
    constants = {each.name: each for each in graph.initializer}
    constants |= {node.output[0]: node.attribute[0].t for node in graph.node if node.op_type == "Constant"}
    for number, node in enumerate(graph.node):
        if node.op_type != "Reshape" or node.input[0] in constants or node.input[1] not in constants:
            continue
        target = numpy_helper.to_array(constants[node.input[1]]).tolist()
        if target and target[0] == fixed_batch:
            node.input[1] = add_constant(graph, f"free_shape_{number}", [0, *target[1:]])
            del node.attribute[:]  # allowzero


def loop_over_examples(graph: onnx.GraphProto, fixed_batch: int | None) -> None:
    """Slower, but right for any graph: each example goes through it alone, copied to fill the batch."""
    source, result = graph.input[0], graph.output[0]
    copies, other_axes = fixed_batch or 1, len(source.type.tensor_type.shape.dim) - 1
    zero, one = add_constant(graph, "number_0", [0]), add_constant(graph, "number_1", [1])
    repeats = add_constant(graph, "copies", [copies] + [1] * other_axes)
    by_copy = add_constant(graph, "by_copy", [copies, -1])
    nodes = [
        helper.make_node("Unsqueeze", ["row", zero], ["one_row"]),
        helper.make_node("Tile", ["one_row", repeats], [source.name]),
        *graph.node,
        helper.make_node("Reshape", [result.name, by_copy], ["copied"]),
        helper.make_node("Slice", ["copied", zero, one, zero], ["row_scores"]),
    ]
    row = helper.make_tensor_value_info("row", source.type.tensor_type.elem_type, None)
    scores = helper.make_tensor_value_info("row_scores", result.type.tensor_type.elem_type, None)
    body = helper.make_graph(nodes, "one_example", [row], [scores])
    source.name, result.name = "rows", "all_scores"
    del graph.node[:]
    graph.node.append(helper.make_node("Scan", ["rows"], ["all_scores"], body=body, num_scan_inputs=1))
