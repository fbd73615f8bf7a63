"""Rounds convolution weights to the integer grid so that their errors cancel.

Neighbouring inputs are alike, so what reaches the output is mostly the sum of a kernel's rounding errors. Rounding each
weight to its nearest step lets that sum grow. The idea is SQuant's (Guo et al., 2022). What is left shifts the output
by a known mean, which the bias takes back.
"""

import numpy as np
import onnx
from onnx import numpy_helper

from cnnserve.arrays import Floats
from cnnserve_training.exporting.channels import Channels, along_inputs, convolutions

_LEVELS = 64  # the quantiser maps each filter's largest weight to this, and so finds these weights on its grid


def round_kernels(model: onnx.ModelProto, survey: dict[str, Channels]) -> None:
    """In place. The weights stay floats."""
    constants = {each.name: each for each in model.graph.initializer}
    for source, kernel, *biases in (node.input for node in convolutions(model)):
        weights = numpy_helper.to_array(constants[kernel])
        rounded = _balanced(weights)
        constants[kernel].CopyFrom(numpy_helper.from_array(rounded, kernel))
        shifts = ((rounded - weights) * along_inputs(survey[source].means, weights)).reshape(len(weights), -1).sum(1)
        for bias in biases:
            constants[bias].CopyFrom(numpy_helper.from_array(numpy_helper.to_array(constants[bias]) - shifts, bias))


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
