"""Fixed features, on which a probe's one layer is fitted. Each sees what a small network often misses."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from cnnserve_training.network import layers
from cnnserve_training.network.modules import slopes
from cnnserve_training.network.spectrogram import Spectrogram

_TAPS, _RAISED_TAPS = 9, 3
_DILATIONS, _KERNELS = 6, 192
_MOST_PLACES = 384  # at which a kernel is tried
_SOFTNESS = 0.05  # of a response's spread. A hard threshold would magnify rounding, which differs between engines
_LONGEST_FRAME, _MOST_BANDS = 512, 128
_PATCH_FILTERS, _PATCH_GRID = 64, 3


class MeanSpectrum(nn.Module):
    """The mean level of each band, and its highest."""

    def __init__(self, length: int) -> None:
        super().__init__()
        frame = max(4, min(_LONGEST_FRAME, length // 8 * 2))
        bands = min(_MOST_BANDS, frame // 2)
        self.spectrogram = Spectrogram(layers.Spectrogram(type="spectrogram", frame=frame, bands=bands), length)

    def forward(self, x: Tensor) -> Tensor:
        levels = self.spectrogram(x)
        return torch.cat([levels.mean(3), levels.amax(3)], dim=1).flatten(1)


class RandomKernels(nn.Module):
    """How often, and how far, random dilated kernels pass a threshold: after MiniRocket (Dempster et al., 2021)."""

    def __init__(self, typical: Tensor) -> None:
        """The thresholds are responses to the `typical` signals."""
        super().__init__()
        dilations = np.unique(np.geomspace(1, max(1, typical.shape[2] / (_TAPS - 1)), _DILATIONS).astype(int)).tolist()
        self.on_signal = nn.ModuleList(_kernels(typical, each) for each in dilations)
        self.on_slopes = nn.ModuleList(_kernels(slopes(typical), each) for each in dilations)

    def forward(self, x: Tensor) -> Tensor:
        features = []
        for source, banks in ((x, self.on_signal), (slopes(x), self.on_slopes)):
            for kernels in banks:
                responses = kernels(source)
                features += [responses.clamp(-1, 1).mean(2), responses[:, : _KERNELS // 2].amax(2)]
        return torch.cat(features, dim=1)


@torch.no_grad()
def _kernels(typical: Tensor, dilation: int) -> nn.Conv1d:
    count, channels, length = typical.shape
    stride = math.ceil(length / _MOST_PLACES) | 1  # odd, so that a pattern of alternate samples is seen
    conv = nn.Conv1d(channels, _KERNELS, _TAPS, stride, padding=_TAPS // 2 * dilation, dilation=dilation)
    assert conv.bias is not None
    raised = torch.rand(_KERNELS, channels, _TAPS).argsort(dim=2) < _RAISED_TAPS
    draws = torch.rand(_KERNELS, channels, 1)
    uses_channel = (draws < 1 / channels) | (draws == draws.amin(1, keepdim=True))
    conv.weight.copy_((raised.float() - _RAISED_TAPS / _TAPS) * uses_channel)
    conv.bias.zero_()
    responses = conv(typical)
    anywhere = torch.randint(count, [_KERNELS]), torch.arange(_KERNELS), torch.randint(responses.shape[2], [_KERNELS])
    scale = 1 / (_SOFTNESS * responses.std((0, 2)) + 1e-4)
    conv.weight.mul_(scale[:, None, None])
    conv.bias.copy_(-responses[anywhere] * scale)
    return conv


class RandomPatches(nn.Module):
    """Of a picture: where random filters respond, on a coarse grid, and how strongly at most."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        weights = torch.randn(_PATCH_FILTERS, channels, 5, 5, generator=torch.Generator().manual_seed(0))
        edges = weights[_PATCH_FILTERS // 8 :]  # the others see brightness and colour
        edges -= edges.mean((2, 3), keepdim=True)
        self.weights = nn.Parameter(weights, requires_grad=False)

    def forward(self, x: Tensor) -> Tensor:
        responses = nn.functional.conv2d(x, self.weights, padding=2).relu()
        on_grid = nn.functional.adaptive_avg_pool2d(responses, _PATCH_GRID).flatten(1)
        return torch.cat([on_grid, responses.mean((2, 3)), responses.amax((2, 3))], dim=1).sqrt()
