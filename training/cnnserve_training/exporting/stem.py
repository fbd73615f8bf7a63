"""Rewrites a network's first, strided convolution into the form that is quick in int8.

Integer kernels take channels four at a time, and crawl on one or three. With each 2x2 block of pixels folded into
channels, half the stride gives the same sums, and ResNet's first layer takes little more than half the time.
"""

import numpy as np
import onnx
from onnx import helper, numpy_helper


def fold_stem(model: onnx.ModelProto) -> None:
    """In place. It needs inferred shapes, and leaves alone any convolution that does not fit."""
    graph = model.graph
    shapes = {
        each.name: [size.dim_value for size in each.type.tensor_type.shape.dim[1:]]
        for each in (*graph.input, *graph.value_info)
    }
    constants = {each.name: each for each in graph.initializer}
    place, stem = next(((at, node) for at, node in enumerate(graph.node) if node.op_type == "Conv"), (0, None))
    if stem is None or stem.input[1] not in constants or len(shape := shapes.get(stem.input[0], [])) != 3:
        return
    about = {each.name: helper.get_attribute_value(each) for each in stem.attribute}
    (channels, *sides), strides, pads = shape, about.get("strides", [1, 1]), about.get("pads", [0] * 4)
    usual = {"group": 1, "dilations": [1, 1], "auto_pad": b"NOTSET"}
    if any(about.get(name, value) != value for name, value in usual.items()):
        return
    if channels % 4 == 0 or any(size == 0 or size % 2 for size in (*sides, *strides)):
        return

    weights = numpy_helper.to_array(constants[stem.input[1]])
    kernel, before, after = np.array(weights.shape[2:]), np.array(pads[:2]), np.array(pads[2:])
    lead = before % 2  # zeros ahead of the kernel make each window begin on a block's edge
    height, width = folded_kernel = (lead + kernel + 1) // 2
    padded = np.pad(weights, [(0, 0), (0, 0), *zip(lead, (lead + kernel) % 2, strict=True)])
    folded = padded.reshape(-1, channels, height, 2, width, 2).transpose(0, 3, 5, 1, 2, 4)  # SpaceToDepth's order
    last_start = (sides + before + after - kernel) // strides * strides - before - lead
    overhang = ((last_start - sides) // 2 + folded_kernel).clip(min=0)

    blocks, folded_name = f"{stem.output[0]}/blocks", f"{stem.output[0]}/folded_weights"
    graph.initializer.append(numpy_helper.from_array(folded.reshape(-1, 4 * channels, height, width), folded_name))
    if sum(stem.input[1] in node.input for node in graph.node) == 1:  # left unused, it makes ONNX Runtime print advice
        graph.initializer.remove(constants[stem.input[1]])
    folding = helper.make_node("SpaceToDepth", stem.input[:1], [blocks], blocks, blocksize=2)
    inputs, halved = [blocks, folded_name, *stem.input[2:]], [each // 2 for each in strides]
    block_pads = [*((before + lead) // 2), *overhang]
    stem.CopyFrom(helper.make_node("Conv", inputs, stem.output, stem.name, strides=halved, pads=block_pads))
    graph.node.insert(place, folding)
