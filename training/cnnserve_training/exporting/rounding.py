"""Rounds convolution weights to the integer grid so that each kernel's errors cancel.

Neighbouring inputs are alike, so what reaches the output is mostly the sum of a kernel's rounding errors. Rounding each
weight to its nearest step lets that sum grow. The idea is SQuant's (Guo et al., 2022), and it needs no data.
"""

import numpy as np
import onnx
from onnx import numpy_helper

from cnnserve.card import Floats

_LEVELS = 64  # the quantiser maps each filter's largest weight to this, and so finds these weights on its grid


def round_kernels(model: onnx.ModelProto) -> None:
    """In place. The weights stay floats."""
    kernels = {node.input[1] for node in model.graph.node if node.op_type == "Conv"}
    for tensor in model.graph.initializer:
        if tensor.name in kernels:
            tensor.CopyFrom(numpy_helper.from_array(_balanced(numpy_helper.to_array(tensor)), tensor.name))


def _balanced(weights: Floats) -> Floats:
    # A 1x1 kernel has nothing to cancel against, so there the whole filter is balanced.
    kernels = weights.reshape(len(weights), weights.shape[1] if weights[0, 0].size > 1 else 1, -1)
    step = np.abs(kernels).max(axis=(1, 2), keepdims=True).clip(min=1e-30) / _LEVELS
    nearest = np.rint(kernels / step)
    errors = kernels / step - nearest
    owed = np.rint(errors.sum(axis=2, keepdims=True))
    # The weights that came closest to rounding the other way do so, one for each step owed.
    closeness = np.argsort(np.argsort(-errors * np.sign(owed), axis=2), axis=2)
    rounded: Floats = (nearest + np.sign(owed) * (closeness < np.abs(owed))) * step
    return rounded.reshape(weights.shape)
