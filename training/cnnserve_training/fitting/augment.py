"""Random changes to a whole batch at once, on the device that trains."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from cnnserve.card import ImageInput
from cnnserve_training.network.spectrogram import DECIBELS, PEAK
from cnnserve_training.recipe import Augment, Recipe

_QUIETEST_FLOOR = 70  # decibels below the peak
_FLOOR_GRAIN = 2  # decibels


class Augmenter:
    """Networks that learn side by side each have a generator, so that timing cannot change what they draw."""

    def __init__(self, recipe: Recipe, generator: torch.Generator | None) -> None:
        self._options: Augment = recipe.augment
        self._spec, self._is_spectrogram, self._generator = recipe.input, recipe.spectrogram, generator

    def __call__(self, batch: Tensor) -> Tensor:
        options = self._options
        if options.flip:
            batch = self._half_of(batch, batch.flip(-1))
        if options.flip_vertical:
            batch = self._half_of(batch, batch.flip(-2))
        if options.transpose:
            batch = self._half_of(batch, batch.transpose(-1, -2))
        if options.exposure and isinstance(self._spec, ImageInput):
            batch = exposed(batch, self._spec, 2 ** (options.exposure * self._uniform(batch)))
        if options.rotate or options.zoom:
            batch = self._warp(batch)
        elif options.shift:
            batch = self._shift(batch)
        if options.gain or options.noise or options.invert:
            changed = options.channels or batch.shape[1]
            batch = torch.cat([self._rescale(batch[:, :changed]), batch[:, changed:]], dim=1)
        if options.tilt:
            batch = self._tilt(batch)
        if options.noise_floor:
            batch = self._add_floor(batch)
        return self._mask(batch) if options.mask else batch

    def _uniform(self, batch: Tensor) -> Tensor:
        """One number in -1..1 for each example, shaped to broadcast."""
        return torch.rand(len(batch), *[1] * (batch.dim() - 1), device=batch.device, generator=self._generator) * 2 - 1

    def _normal(self, batch: Tensor) -> Tensor:
        return torch.empty_like(batch).normal_(generator=self._generator)

    def _half_of(self, batch: Tensor, changed: Tensor) -> Tensor:
        return torch.where(self._uniform(batch) > 0, changed, batch)

    def _rescale(self, batch: Tensor) -> Tensor:
        options = self._options
        sign = torch.where(self._uniform(batch) < 2 * options.invert - 1, -1, 1)
        return batch * sign * (1 + options.gain * self._uniform(batch)) + options.noise * self._normal(batch)

    def _shift(self, batch: Tensor) -> Tensor:
        """By whole samples, which is quicker than warping and blurs nothing. Edges are mirrored."""
        most, device = self._options.shift, batch.device
        for axis in range(3 if self._is_spectrogram else 2, batch.dim()):
            last = batch.shape[axis] - 1
            shape = self._uniform(batch).shape
            offsets = torch.randint(-most, most + 1, shape, device=device, generator=self._generator)
            places = torch.arange(last + 1, device=device).view(-1, *[1] * (batch.dim() - axis - 1)) + offsets
            mirrored = last - (last - places.abs()).abs()
            batch = batch.gather(axis, mirrored.clamp(min=0).expand_as(batch))
        return batch

    def _warp(self, batch: Tensor) -> Tensor:
        options = self._options
        pictures = batch if batch.dim() == 4 else batch.unsqueeze(2)  # a signal is a picture one pixel high
        height, width = pictures.shape[2:]
        turn, zoom_x, zoom_y, shift_x, shift_y = (self._uniform(batch).flatten() for _ in range(5))
        angle = turn * math.radians(options.rotate if batch.dim() == 4 else 0)
        zoom_x, zoom_y = 1 + options.zoom * zoom_x, 1 + options.zoom * zoom_y
        shift_x, shift_y = shift_x * 2 * options.shift / width, shift_y * 2 * options.shift / height
        if self._is_spectrogram:  # pitch varies less than pace, and the lowest band stays where it is
            zoom_y = 1 + (zoom_y - 1) / 2
            shift_y = zoom_y - 1
        across = [angle.cos() * zoom_x, -angle.sin() * height / width, shift_x]
        down = [angle.sin() * width / height, angle.cos() * zoom_y, shift_y]
        matrices = torch.stack(across + down, dim=1).view(-1, 2, 3)
        grid = functional.affine_grid(matrices, list(pictures.shape), align_corners=False)
        mode = "nearest" if options.whole_samples else "bilinear"
        return functional.grid_sample(pictures, grid, mode, "border", align_corners=False).view_as(batch)

    def _curve(self, spectrogram: Tensor) -> Tensor:
        """For each example, a slope and two gentle bends across the bands, of up to about 1."""
        bands = torch.linspace(0, math.pi, spectrogram.shape[2], device=spectrogram.device)[:, None]
        return torch.stack([self._uniform(spectrogram) * torch.cos(turns * bands) / turns for turns in (1, 2, 3)]).sum(
            0
        )

    def _tilt(self, spectrogram: Tensor) -> Tensor:
        """As through another microphone. The peak keeps its level, and silence stays silent."""
        tilted = spectrogram + self._options.tilt / DECIBELS * self._curve(spectrogram)
        tilted += spectrogram.amax((1, 2, 3), keepdim=True) - tilted.amax((1, 2, 3), keepdim=True)
        return torch.where(spectrogram > 0.1 - PEAK, tilted.clamp(min=-PEAK), spectrogram)

    def _add_floor(self, spectrogram: Tensor) -> Tensor:
        """As in a noisier room."""
        loudest = self._options.noise_floor
        below_peak = loudest + (self._uniform(spectrogram) + 1) / 2 * max(0, _QUIETEST_FLOOR - loudest)
        decibels = self._options.tilt * self._curve(spectrogram) + _FLOOR_GRAIN * self._normal(spectrogram) - below_peak
        return torch.maximum(spectrogram, spectrogram.amax((1, 2, 3), keepdim=True) + decibels / DECIBELS)

    def _mask(self, spectrogram: Tensor) -> Tensor:
        """Hides one run of bands and one of frames."""
        mean = spectrogram.mean((2, 3), keepdim=True)
        for axis in (2, 3):
            places = torch.linspace(-1, 1, spectrogram.shape[axis], device=spectrogram.device).view(
                -1, *[1] * (3 - axis)
            )
            reach = self._options.mask * self._uniform(spectrogram).abs()
            spectrogram = torch.where((places - self._uniform(spectrogram)).abs() < reach, mean, spectrogram)
        return spectrogram


def exposed(pictures: Tensor, spec: ImageInput, factor: Tensor | float) -> Tensor:
    """Normalised pictures, with their pixels times `factor`."""
    mean, std = (pictures.new_tensor(values).view(-1, 1, 1) for values in (spec.mean, spec.std))
    return (((pictures * std + mean) * factor).clamp(0, 1) - mean) / std
