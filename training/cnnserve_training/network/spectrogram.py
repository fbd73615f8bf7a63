"""A spectrogram made of matrix products, so that it exports to standard ONNX and callers send the waveform."""

import math

import torch
from torch import Tensor, nn

from cnnserve_training.network import layers

DECIBELS = 20  # for each unit of the output
_RANGE = 60  # decibels below the peak, or below a signal of unit spread, that are told apart
PEAK = _RANGE / 2 / DECIBELS  # the output is centred on half the range
_SILENCE = 1e-12


class Spectrogram(nn.Module):
    """From (batch, channels, samples) to (batch, channels, bands, frames)."""

    waves: Tensor
    filters: Tensor

    def __init__(self, layer: layers.Spectrogram, length: int) -> None:
        super().__init__()
        self.hop, self.from_peak = layer.frame // 2, layer.from_peak
        self.halves = math.ceil(length / self.hop)
        self.padding = self.halves * self.hop - length
        self.register_buffer("waves", _waves(layer.frame), persistent=False)
        self.register_buffer("filters", _filters(layer).repeat(2, 1), persistent=False)  # a cosine and a sine each

    def forward(self, x: Tensor) -> Tensor:
        halves = nn.functional.pad(x, [0, self.padding]).reshape(-1, int(x.shape[1]), self.halves, self.hop)
        amplitudes = torch.cat([halves[:, :, :-1], halves[:, :, 1:]], dim=3) @ self.waves
        power = ((amplitudes * amplitudes) @ self.filters).transpose(2, 3)
        if self.from_peak:
            power = power / (power.amax((1, 2, 3), keepdim=True) + _SILENCE)
        return torch.log(power + 10 ** (-_RANGE / 10)) * (10 / math.log(10) / DECIBELS) + PEAK


def _waves(frame: int) -> Tensor:
    """Cosines and then sines under a Hann window, as columns. Noise of unit spread has unit power in each pair."""
    places = torch.arange(frame)[:, None]
    angles = 2 * math.pi / frame * (places * torch.arange(frame // 2 + 1) % frame)
    window = torch.sin(math.pi * (places + 0.5) / frame) ** 2
    return torch.cat([angles.cos(), angles.sin()], dim=1) * window / window.square().sum().sqrt()


def _filters(layer: layers.Spectrogram) -> Tensor:
    """Triangles that each average some frequencies, and are never narrower than the step between two."""
    bins = layer.frame // 2
    edges = torch.linspace(0, 1, layer.bands + 2)
    if layer.mel_rate:
        top = layer.mel_rate / 2 / 700  # the mel scale is log(1 + hertz / 700)
        edges = torch.expm1(edges * math.log1p(top)) / top
    centres, steps = bins * edges[1:-1], (bins * edges.diff()).clamp(min=1)
    offsets = torch.arange(bins + 1)[:, None] - centres
    triangles = (1 - torch.maximum(-offsets / steps[:-1], offsets / steps[1:])).clamp(min=0)
    return triangles / triangles.sum(0)
