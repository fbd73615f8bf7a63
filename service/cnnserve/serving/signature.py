"""A model's tensors as callers see them: the graph's own, as its config.pbtxt narrows, reshapes and labels them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cnnserve.engine.network import Network
from cnnserve.engine.session import TensorInfo
from cnnserve.errors import BadInputError, BadModelError

Shape = tuple[int, ...]  # -1 where a size is free

DATATYPES: dict[str, np.dtype[Any]] = {
    "BOOL": np.dtype(bool),
    **{f"FP{bits}": np.dtype(f"<f{bits // 8}") for bits in (16, 32, 64)},
    **{f"INT{bits}": np.dtype(f"<i{bits // 8}") for bits in (8, 16, 32, 64)},
    **{f"UINT{bits}": np.dtype(f"<u{bits // 8}") for bits in (8, 16, 32, 64)},
}
DATATYPE_OF = {dtype: name for name, dtype in DATATYPES.items()}


@dataclass(frozen=True)
class Declared:
    """A tensor in a config.pbtxt. Its shapes leave out the batch, if there is one."""

    name: str
    datatype: str | None = None
    dims: Shape = ()  # what callers see
    reshape: Shape | None = None  # what the graph has, if that differs
    labels: tuple[str, ...] = ()
    label_filename: str = ""
    picture_format: str = ""

    @property
    def graph_dims(self) -> Shape:
        return self.dims if self.reshape is None else self.reshape


@dataclass(frozen=True)
class Port:
    """An input or an output. Its shapes include the batch."""

    tensor: TensorInfo
    shape: Shape
    graph_shape: Shape | None  # None unless it is reshaped
    declared: Declared

    def to_graph(self, values: NDArray[Any]) -> NDArray[Any]:
        return values if self.graph_shape is None else self._reshaped(values, self.shape, self.graph_shape)

    def from_graph(self, values: NDArray[Any]) -> NDArray[Any]:
        return values if self.graph_shape is None else self._reshaped(values, self.graph_shape, self.shape)

    def _reshaped(self, values: NDArray[Any], old: Shape, new: Shape) -> NDArray[Any]:
        """Free sizes carry over in order."""
        if not fits(values.shape, old):
            sizes = f"{list(values.shape)}, but its config.pbtxt reshapes {list(old)}"
            raise BadInputError(f"for this input the model's {self.tensor.name!r} has the shape {sizes}")
        free = (size for size, stated in zip(values.shape, old, strict=True) if stated == -1)
        return values.reshape([next(free) if size == -1 else size for size in new])


@dataclass(frozen=True)
class Signature:
    input: Port
    outputs: dict[str, Port]
    is_batched: bool  # the first size of every tensor counts examples
    max_batch_size: int  # 0 where none is stated


def fits(shape: Sequence[int], pattern: Shape) -> bool:
    return len(shape) == len(pattern) and all(stated in (-1, size) for size, stated in zip(shape, pattern, strict=True))


def fit_signature(
    network: Network, max_batch_size: int, source: Declared | None, outputs: Sequence[Declared]
) -> Signature:
    in_graph = {tensor.name: tensor for tensor in network.outputs}
    if network.card:  # importing renames tensors, and what was said of the old ones does not hold for the new
        source = source if source and source.name in ("", network.input.name) else None
        outputs = [each for each in outputs if each.name in in_graph]
    if source and source.name not in ("", network.input.name):
        raise _misfit(f"it names the input {source.name!r}, but the graph's is {network.input.name!r}")
    for each in outputs:
        if each.name not in in_graph:
            raise _misfit(f"it names the output {each.name!r}, but the graph has {', '.join(in_graph)}")
    graph_input = TensorInfo(network.input.name, network.input.onnx_type, network.input_shape)
    pairs = [(graph_input, source or Declared(graph_input.name))]
    pairs += [(in_graph[each.name], each) for each in outputs or map(Declared, in_graph)]

    is_batched = max_batch_size > 0 or all(_leaves_batch_free(*pair) for pair in pairs)
    if max_batch_size > 1 and graph_input.shape[0] != -1:
        raise _misfit(f"max_batch_size is {max_batch_size}, but the graph's input has no free first size")
    input_port, *output_ports = (_port(*pair, is_batched) for pair in pairs)
    return Signature(input_port, {port.tensor.name: port for port in output_ports}, is_batched, max_batch_size)


def _leaves_batch_free(tensor: TensorInfo, declared: Declared) -> bool:
    if declared.dims and len(declared.graph_dims) != len(tensor.shape) - 1:
        return False
    return tensor.shape[:1] == (-1,) or not (tensor.shape or declared.dims)


def _port(tensor: TensorInfo, declared: Declared, is_batched: bool) -> Port:
    if declared.datatype and (datatype := DATATYPE_OF[tensor.dtype]) != declared.datatype:
        raise _misfit(f"it gives {tensor.name!r} the type {declared.datatype}, but the graph has {datatype}")
    if not declared.dims and declared.reshape is None:
        return Port(tensor, tensor.shape, None, declared)
    batch = (-1,) if is_batched else ()
    shape, graph_shape = batch + declared.dims, batch + declared.graph_dims
    if not declared.dims or any(size < 1 and size != -1 for size in shape + graph_shape):
        raise _misfit(f"{tensor.name!r} needs dims whose sizes are -1 or positive")
    if (shape.count(-1), math.prod(shape)) != (graph_shape.count(-1), math.prod(graph_shape)):
        raise _misfit(f"the dims of {tensor.name!r} and its reshape differ in size")
    if tensor.shape and not _agree(graph_shape, tensor.shape):  # a graph need not state an output's shape
        raise _misfit(f"it gives {tensor.name!r} the shape {list(graph_shape)}, but the graph has {list(tensor.shape)}")
    return Port(tensor, shape, None if declared.reshape is None else graph_shape, declared)


def _agree(one: Shape, other: Shape) -> bool:
    return len(one) == len(other) and all(-1 in sizes or sizes[0] == sizes[1] for sizes in zip(one, other, strict=True))


def _misfit(reason: str) -> BadModelError:
    return BadModelError(f"its config.pbtxt does not fit the graph: {reason}")
