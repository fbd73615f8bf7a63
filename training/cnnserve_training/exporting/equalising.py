"""Evens out the channels of a residual stream, without changing what the network computes.

All of a tensor's channels share 256 levels, and in a MobileNet some reach seventy times as far as others, which are
left with a level or two. A channel can be scaled down where it is written and up again where it is read, as in
cross-layer equalisation (Nagel et al., 2019). Channels after a ReLU are left alone: one that is silent on typical
inputs may be loud on others, and would then be clipped.
"""

import numpy as np
import onnx
from onnx import numpy_helper

from cnnserve.arrays import Floats
from cnnserve_training.exporting.channels import Channels, along_inputs, convolutions

_MOST_RATIO = 100
_SHARE_MOVED = 0.5  # of the unevenness. The weights that take it on have few levels too


def equalise_streams(model: onnx.ModelProto, survey: dict[str, Channels]) -> None:
    """In place, and the survey with it."""
    graph, changeable = model.graph, convolutions(model)
    constants = {each.name: each for each in graph.initializer}
    fixed = {each.name for each in (*graph.input, *graph.output)} | constants.keys()
    for stream in _streams(graph):
        others = [node for node in graph.node if node.op_type != "Add" and stream & {*node.input, *node.output}]
        writers = [node for node in others if node.output[0] in stream]
        readers = [node for node in others if node.input and node.input[0] in stream]
        if stream & fixed or not readers or any(node not in changeable for node in others):
            continue
        if len({constants[node.input[1]].dims[0] for node in writers}) > 1:  # one is broadcast over the channels
            continue
        reaches = np.max([survey[node.input[0]].reaches for node in readers], axis=0)
        shares = (reaches / max(reaches.max(), 1e-30)).clip(min=1 / _MOST_RATIO)
        gains: Floats = (shares.min() / shares) ** _SHARE_MOVED
        for name in (name for node in writers for name in node.input[1:]):
            values = numpy_helper.to_array(constants[name])
            constants[name].CopyFrom(numpy_helper.from_array((values.T * gains).T, name))
        for name in (node.input[1] for node in readers):
            values = numpy_helper.to_array(constants[name])
            constants[name].CopyFrom(numpy_helper.from_array(values / along_inputs(gains, values), name))
        for name in stream & survey.keys():
            survey[name] = Channels(survey[name].means * gains, survey[name].reaches * gains)


def _streams(graph: onnx.GraphProto) -> list[frozenset[str]]:
    """Each convolution's output, with every tensor that additions join it to."""
    joined = {node.output[0]: frozenset(node.output) for node in graph.node if node.op_type == "Conv"}
    for node in (node for node in graph.node if node.op_type == "Add"):
        stream = frozenset(node.output).union(*(joined.get(name, [name]) for name in node.input))
        joined |= dict.fromkeys(stream, stream)
    return list(dict.fromkeys(joined.values()))
