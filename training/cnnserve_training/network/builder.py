"""Turns a list of layers into a torch network, working out the shapes and naming the layer that does not fit."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from torch import nn

from cnnserve.errors import UsageError, about
from cnnserve_training.network import layers, modules
from cnnserve_training.network.spectrogram import Spectrogram

Shape = tuple[int, ...]

_ACTIVATIONS = {"relu": nn.ReLU, "sigmoid": nn.Sigmoid, "tanh": nn.Tanh, "gelu": nn.GELU, "gaussian": modules.Gaussian}
_CONVOLUTIONS = {1: nn.Conv1d, 2: nn.Conv2d}


@dataclass(frozen=True)
class Step:
    """One layer as built."""

    name: str
    modules: list[nn.Module]
    shape: Shape
    multiply_adds: int = 0

    @property
    def parameters(self) -> int:
        return sum(each.numel() for module in self.modules for each in module.parameters() if each.requires_grad)


def build_network(listed: Sequence[layers.Layer], shape: Shape, classes: int, members: int = 1) -> nn.Module:
    """All that follows the front end."""
    if members > 1:
        return modules.Ensemble([build_network(listed, shape, classes) for _ in range(members)])
    steps = build_steps(listed, shape, classes)[isinstance(listed[0], layers.Spectrogram) :]
    return nn.Sequential(*(module for step in steps for module in step.modules))


def front_end(listed: Sequence[layers.Layer], shape: Shape) -> nn.Module:
    """A leading spectrogram. It learns nothing, so an ensemble shares one, and augmentation comes after it."""
    return Spectrogram(listed[0], shape[1]) if listed and isinstance(listed[0], layers.Spectrogram) else nn.Identity()


def initialise(network: nn.Module, scheme: str) -> None:
    for module in network.modules():
        if scheme != "torch" and isinstance(module, nn.Conv1d | nn.Conv2d | nn.Linear):
            (nn.init.xavier_uniform_ if scheme == "glorot" else nn.init.kaiming_normal_)(module.weight)
            if module.bias is not None:
                nn.init.zeros_(module.bias)


def build_steps(listed: Sequence[layers.Layer], shape: Shape, classes: int) -> list[Step]:
    steps = []
    for place, layer in _unrolled(listed):
        try:
            steps.append(_build(layer, shape, classes))
        except UsageError as error:
            raise about(f"layer {place} ({layer.type})", error) from error
        shape = steps[-1].shape
    if shape != (classes,):
        raise UsageError(
            f"the last layer gives {show_shape(shape)} values, but there are {classes} classes: "
            'end with { type = "dense" }, which has one unit for each class'
        )
    return steps


def show_shape(shape: Sequence[int]) -> str:
    return "x".join(map(str, shape))


def _unrolled(listed: Sequence[layers.Layer], prefix: str = "", width: int = 1) -> Iterator[tuple[str, layers.Layer]]:
    for number, layer in enumerate(listed, start=1):
        if isinstance(layer, layers.Repeat):
            for done in range(layer.times):
                yield from _unrolled(layer.layers, f"{prefix}{number}.", width * layer.widen**done)
        elif isinstance(layer, layers.Conv) and layer.channels:
            yield f"{prefix}{number}", layer.model_copy(update={"channels": layer.channels * width})
        else:
            yield f"{prefix}{number}", layer


def _build(layer: layers.Layer, shape: Shape, classes: int) -> Step:
    match layer:
        case layers.Dense():
            return _dense(layer, shape, layer.units or classes)
        case layers.Activation():
            return Step(layer.type, [_ACTIVATIONS[layer.type]()], shape)
        case layers.Dropout():
            return Step(f"dropout {layer.rate}", [nn.Dropout(layer.rate)], shape)
        case layers.BatchNorm():
            return Step(layer.type, [_batch_norm(shape)], shape)
        case layers.Flatten():
            return Step(layer.type, [nn.Flatten()], (math.prod(shape),))
    if len(shape) == 1:
        raise UsageError("it needs feature maps, but an earlier layer has flattened them")
    return _conv(layer, shape, layer.channels or classes) if isinstance(layer, layers.Conv) else _on_maps(layer, shape)


def _on_maps(layer: layers.Layer, shape: Shape) -> Step:
    channels, sizes = shape[0], shape[1:]
    match layer:
        case layers.Pool():
            stride = layer.stride or layer.size
            pool = _pool(layer.type, len(sizes), layer.size, stride)
            return Step(f"{layer.type} {layer.size}/{stride}", [pool], (channels, *_slide(sizes, layer.size, stride)))
        case layers.GlobalPool():
            return Step(f"global_pool {layer.mode}", [modules.GlobalPool(layer.mode)], (channels,))
        case layers.PyramidPool():
            _require_fit(sizes, max(layer.levels))
            cells = sum(level ** len(sizes) for level in layer.levels)
            return Step(layer.type, [modules.PyramidPool(sizes, layer.levels)], (channels * cells,))
        case layers.SpectralPool():
            _require_fit(sizes, layer.size)
            return Step(layer.type, [modules.SpectralPool(sizes, layer.size)], (channels, *[layer.size] * len(sizes)))
        case layers.Slopes():
            return Step(layer.type, [modules.Slopes()], (2 * channels, *sizes))
        case layers.Spectrogram():
            return _spectrogram(layer, shape)
        case layers.LocalResponseNorm():
            return Step(layer.type, [modules.LocalResponseNorm(layer.size, layer.alpha, layer.beta, layer.k)], shape)
    raise AssertionError(layer)


def _spectrogram(layer: layers.Spectrogram, shape: Shape) -> Step:
    if len(shape) != 2:
        raise UsageError("it takes a signal, not a picture")
    _require_fit(shape[1:], layer.frame)
    module = Spectrogram(layer, shape[1])
    frames = module.halves - 1
    name = f"{'mel ' if layer.mel_rate else ''}spectrogram {layer.frame}"
    work = shape[0] * frames * (module.waves.numel() + module.filters.numel())
    return Step(name, [module], (shape[0], layer.bands, frames), work)


def _pool(kind: str, dims: int, size: int, stride: int) -> nn.Module:
    if kind in ("max_pool", "average_pool"):
        pool: nn.Module = (modules.MAX_POOLS if kind == "max_pool" else modules.AVERAGE_POOLS)[dims](size, stride)
        return pool
    return (modules.MixedPool if kind == "mixed_pool" else modules.StochasticPool)(dims, size, stride)


def _conv(layer: layers.Conv, shape: Shape, channels: int) -> Step:
    if shape[0] % layer.groups or channels % layer.groups:
        raise UsageError(f"{layer.groups} groups must divide both its {shape[0]} input and {channels} output channels")
    reach = (layer.kernel - 1) * layer.dilation + 1
    out = (channels, *_slide(shape[1:], reach, layer.stride, layer.padding))
    conv = _CONVOLUTIONS[len(shape) - 1](
        shape[0],
        channels,
        layer.kernel,
        layer.stride,
        layer.padding,
        layer.dilation,
        layer.groups,
        bias=not layer.batch_norm,
    )
    name = f"conv {channels}@{show_shape(conv.kernel_size)}" + (f"/{layer.stride}" if layer.stride > 1 else "")
    return _finished(layer, name, [conv], out, conv.weight.numel() * math.prod(out[1:]))


def _dense(layer: layers.Dense, shape: Shape, units: int) -> Step:
    linear = nn.Linear(math.prod(shape), units, bias=not layer.batch_norm)
    built: list[nn.Module] = [nn.Flatten(), linear] if len(shape) > 1 else [linear]
    return _finished(layer, f"dense {units}", built, (units,), linear.weight.numel())


def _finished(layer: layers.Weighted, name: str, built: list[nn.Module], shape: Shape, multiply_adds: int) -> Step:
    if layer.batch_norm:
        built, name = [*built, _batch_norm(shape)], f"{name}, batch_norm"
    if layer.activation:
        built, name = [*built, _ACTIVATIONS[layer.activation]()], f"{name}, {layer.activation}"
    return Step(name, built, shape, multiply_adds)


def _batch_norm(shape: Shape) -> nn.Module:
    return nn.BatchNorm2d(shape[0]) if len(shape) == 3 else nn.BatchNorm1d(shape[0])


def _slide(sizes: Shape, kernel: int, stride: int, padding: int = 0) -> Shape:
    _require_fit(sizes, kernel, padding)
    return tuple((size + 2 * padding - kernel) // stride + 1 for size in sizes)


def _require_fit(sizes: Shape, needed: int, padding: int = 0) -> None:
    if min(sizes) + 2 * padding < needed:
        raise UsageError(f"its size of {needed} does not fit in its input of {show_shape(sizes)}")
