"""What each convolution reads from each channel on typical inputs, which int8 needs to know."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import onnx

from cnnserve.arrays import Floats
from cnnserve.cpus import usable_cpus
from cnnserve_training.graphs.looking import showing


@dataclass(frozen=True)
class Channels:
    means: Floats
    reaches: Floats  # the largest size of any value


def convolutions(model: onnx.ModelProto) -> list[onnx.NodeProto]:
    """Those whose weights and bias are constants that nothing else uses, and so may be changed."""
    uses = [name for node in model.graph.node for name in node.input]
    own = {each.name for each in model.graph.initializer if uses.count(each.name) == 1}
    return [node for node in model.graph.node if node.op_type == "Conv" and own.issuperset(node.input[1:])]


def survey_channels(model: onnx.ModelProto, batches: Iterable[Floats]) -> dict[str, Channels]:
    """By the name of a convolution's input."""
    names = list(dict.fromkeys(node.input[0] for node in convolutions(model)))
    session = showing(model, names, usable_cpus())
    means: dict[str, list[Floats]] = {name: [] for name in names}
    reaches: dict[str, list[Floats]] = {name: [] for name in names}
    for batch in batches if names else ():
        for name, tensor in zip(names, session.run(batch, names), strict=True):
            by_channel = tensor.reshape(*tensor.shape[:2], -1)
            means[name].append(by_channel.mean(axis=(0, 2)))
            reaches[name].append(np.abs(by_channel).max(axis=(0, 2)))
    return {name: Channels(np.mean(means[name], axis=0), np.max(reaches[name], axis=0)) for name in names}


def along_inputs(by_channel: Floats, weights: Floats) -> Floats:
    """Shaped to meet each weight with the value of the channel that it reads, in a convolution of any groups."""
    by_group = by_channel.reshape(-1, weights.shape[1])
    by_filter = by_group.repeat(len(weights) // len(by_group), axis=0)
    return by_filter.reshape(by_filter.shape + (1,) * (weights.ndim - 2))
