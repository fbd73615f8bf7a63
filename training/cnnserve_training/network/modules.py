"""Layers that torch lacks, written with operations that export to standard ONNX. All work in 1D and 2D."""

import math

import torch
from torch import Tensor, nn

MAX_POOLS = {1: nn.MaxPool1d, 2: nn.MaxPool2d}
AVERAGE_POOLS = {1: nn.AvgPool1d, 2: nn.AvgPool2d}


class Ensemble(nn.Module):
    """Copies of a network that start from different weights. Each learns alone; their mean is the answer."""

    def __init__(self, members: list[nn.Module]) -> None:
        super().__init__()
        self.members = nn.ModuleList(members)

    def forward(self, x: Tensor) -> Tensor:
        scores = [member(x) for member in self.members]
        return torch.cat(scores) if self.training else torch.stack(scores).mean(0)


class Gaussian(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return torch.exp(-x * x)


class Slopes(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([x, slopes(x)], dim=1)


def slopes(x: Tensor) -> Tensor:
    return x - torch.cat([x[..., :1], x[..., :-1]], dim=-1)


class GlobalPool(nn.Module):
    def __init__(self, mode: str) -> None:
        super().__init__()
        self.mode = mode

    def forward(self, x: Tensor) -> Tensor:
        axes = list(range(2, x.dim()))
        return x.amax(axes) if self.mode == "max" else x.mean(axes)


class LocalResponseNorm(nn.Module):
    """The same as torch's, whose export goes through a slow three-dimensional pool."""

    def __init__(self, size: int, alpha: float, beta: float, k: float) -> None:
        super().__init__()
        self.size, self.alpha, self.beta, self.k = size, alpha, beta, k

    def forward(self, x: Tensor) -> Tensor:
        squares = nn.functional.pad(x * x, [0, 0] * (x.dim() - 2) + [self.size // 2, (self.size - 1) // 2])
        nearby = squares[:, self.size - 1 :]
        for first in range(self.size - 1):
            nearby = nearby + squares[:, first : first - self.size + 1]
        base = nearby * (self.alpha / self.size) + self.k
        if self.beta == 0.75:  # AlexNet's. ONNX Runtime takes two roots in a fraction of a logarithm's time
            return x * (base * base.sqrt()).rsqrt()
        return x * torch.exp(-self.beta * torch.log(base))


class MixedPool(nn.Module):
    """A learned blend of max and average pooling."""

    def __init__(self, dims: int, size: int, stride: int) -> None:
        super().__init__()
        self.max, self.average = MAX_POOLS[dims](size, stride), AVERAGE_POOLS[dims](size, stride)
        self.blend = nn.Parameter(torch.zeros(1))

    def forward(self, x: Tensor) -> Tensor:
        share = self.blend.sigmoid()
        mixed: Tensor = share * self.max(x) + (1 - share) * self.average(x)
        return mixed


class StochasticPool(nn.Module):
    """Picks a value in proportion to its size in training, and gives that pick's expectation at inference."""

    def __init__(self, dims: int, size: int, stride: int) -> None:
        super().__init__()
        self.max = MAX_POOLS[dims](size, stride, return_indices=True)
        self.average = AVERAGE_POOLS[dims](size, stride)

    def forward(self, x: Tensor) -> Tensor:
        x = x.relu()
        if not self.training:
            expected: Tensor = self.average(x * x) / (self.average(x) + 1e-6)
            return expected
        # The largest of x / Exponential(1) falls on each position with probability x / sum(x).
        _, picks = self.max(x.detach() / torch.empty_like(x).exponential_())
        return x.flatten(2).gather(2, picks.flatten(2)).view(picks.shape)


class PyramidPool(nn.Module):
    """Max pooling over grids of several sizes, joined into one vector."""

    def __init__(self, sizes: tuple[int, ...], levels: list[int]) -> None:
        super().__init__()
        self.pools = nn.ModuleList()
        for level in levels:
            stride = tuple(size // level for size in sizes)
            kernel = tuple(size - (level - 1) * step for size, step in zip(sizes, stride, strict=True))
            self.pools.append(MAX_POOLS[len(sizes)](kernel, stride))

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([pool(x).flatten(1) for pool in self.pools], dim=1)


class SpectralPool(nn.Module):
    """Keeps the lowest frequencies of each axis. The cosine transform makes that one real matrix an axis."""

    def __init__(self, sizes: tuple[int, ...], kept: int) -> None:
        super().__init__()
        self.low_passes = nn.ParameterList(
            nn.Parameter(_cosines(size, kept).T @ _cosines(kept, kept) * math.sqrt(kept / size), requires_grad=False)
            for size in sizes
        )

    def forward(self, x: Tensor) -> Tensor:
        for axis, low_pass in enumerate(self.low_passes, start=2):
            x = (x.transpose(axis, x.dim() - 1) @ low_pass).transpose(axis, x.dim() - 1)
        return x


def _cosines(size: int, count: int) -> Tensor:
    """The first `count` rows of the orthonormal DCT-II matrix."""
    basis = torch.cos(math.pi / size * torch.arange(count)[:, None] * (torch.arange(size) + 0.5))
    return nn.functional.normalize(basis)
