"""The outputs of a model's convolution layers."""

from dataclasses import dataclass

import numpy as np

from cnnserve.arrays import Floats

_SHOWN_CHANNELS = 8


@dataclass(frozen=True)
class LayerMaps:
    name: str
    shape: tuple[int, ...]  # of the layer's whole output
    channels: list[int]  # the most varied, which `maps` holds
    maps: Floats


def feature_maps(outputs: list[Floats]) -> list[LayerMaps]:
    layers = []
    for number, output in enumerate(outputs, start=1):
        maps = output if np.isfinite(output).all() else np.nan_to_num(output)
        with np.errstate(over="ignore", invalid="ignore"):
            spreads = maps.reshape(len(maps), -1).std(axis=1)
        most_varied = np.sort(np.argsort(-spreads)[:_SHOWN_CHANNELS])
        layers.append(LayerMaps(f"convolution {number}", maps.shape, most_varied.tolist(), maps[most_varied]))
    return layers
