"""Adaptive pooling in a form that torch can export when the output's size does not divide the input's."""

import math
from typing import Any

import torch
from torch import Tensor, nn

_AVERAGE = nn.AdaptiveAvgPool1d, nn.AdaptiveAvgPool2d
_MAX = nn.AdaptiveMaxPool1d, nn.AdaptiveMaxPool2d


class _UnevenPool(nn.Module):
    """The same windows as the original's, taken an axis at a time."""

    def __init__(self, original: nn.Module) -> None:
        super().__init__()
        self.original = original

    def forward(self, x: Tensor) -> Tensor:
        lengths = [int(length) for length in x.shape[2:]]
        wanted: Any = self.original.output_size
        sizes = wanted if isinstance(wanted, tuple | list) else [wanted] * len(lengths)
        if all(size and length % size == 0 for length, size in zip(lengths, sizes, strict=True)):
            pooled: Tensor = self.original(x)
            return pooled
        reduce = torch.mean if isinstance(self.original, _AVERAGE) else torch.amax
        for axis, (length, size) in enumerate(zip(lengths, sizes, strict=True), start=2):
            if size:  # None keeps the axis as it is
                spans = [(at * length // size, math.ceil((at + 1) * length / size)) for at in range(size)]
                x = torch.stack([reduce(x.narrow(axis, start, end - start), axis) for start, end in spans], axis)
        return x


def replace_adaptive_pools(network: nn.Module) -> None:
    """In place. Pooling to one value always exports, and is left alone."""
    for parent in list(network.modules()):
        for name, layer in parent.named_children():
            if type(layer) in (*_AVERAGE, *_MAX) and layer.output_size not in (1, (1,), (1, 1)):
                setattr(parent, name, _UnevenPool(layer))
