"""Random changes to a whole batch at once, on the device that trains."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from cnnserve_training.recipe import Augment


def augment(batch: Tensor, options: Augment) -> Tensor:
    if options.flip:
        batch = torch.where(_uniform(batch) > 0, batch.flip(-1), batch)
    if options.rotate or options.zoom:
        batch = _warp(batch, options)
    elif options.shift:
        batch = _shift(batch, options.shift)
    if options.gain or options.noise or options.invert:
        changed = options.channels or batch.shape[1]
        batch = torch.cat([_rescale(batch[:, :changed], options), batch[:, changed:]], dim=1)
    return batch


def _uniform(batch: Tensor) -> Tensor:
    """One number in -1..1 for each example, shaped to broadcast."""
    return torch.rand(len(batch), *[1] * (batch.dim() - 1), device=batch.device) * 2 - 1


def _rescale(batch: Tensor, options: Augment) -> Tensor:
    sign = torch.where(_uniform(batch) < 2 * options.invert - 1, -1, 1)
    return batch * sign * (1 + options.gain * _uniform(batch)) + options.noise * torch.randn_like(batch)


def _shift(batch: Tensor, most: int) -> Tensor:
    """By whole samples, which is quicker than warping and blurs nothing. Edges are mirrored."""
    for axis in range(2, batch.dim()):
        last = batch.shape[axis] - 1
        offsets = torch.randint(-most, most + 1, _uniform(batch).shape, device=batch.device)
        places = torch.arange(last + 1, device=batch.device).view(-1, *[1] * (batch.dim() - axis - 1)) + offsets
        mirrored = last - (last - places.abs()).abs()
        batch = batch.gather(axis, mirrored.clamp(min=0).expand_as(batch))
    return batch


def _warp(batch: Tensor, options: Augment) -> Tensor:
    pictures = batch if batch.dim() == 4 else batch.unsqueeze(2)  # a signal is a picture one pixel high
    height, width = pictures.shape[2:]
    turn, zoom_x, zoom_y, shift_x, shift_y = (_uniform(batch).flatten() for _ in range(5))
    angle = turn * math.radians(options.rotate if batch.dim() == 4 else 0)
    zoom_x, zoom_y = 1 + options.zoom * zoom_x, 1 + options.zoom * zoom_y
    across = [angle.cos() * zoom_x, -angle.sin() * height / width, shift_x * 2 * options.shift / width]
    down = [angle.sin() * width / height, angle.cos() * zoom_y, shift_y * 2 * options.shift / height]
    matrices = torch.stack(across + down, dim=1).view(-1, 2, 3)
    grid = functional.affine_grid(matrices, list(pictures.shape), align_corners=False)
    return functional.grid_sample(pictures, grid, padding_mode="border", align_corners=False).view_as(batch)
