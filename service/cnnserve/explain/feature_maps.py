"""The outputs of a model's convolution layers."""

from dataclasses import dataclass

import numpy as np

from cnnserve.card import Floats
from cnnserve.engine.network import Network

_SHOWN_CHANNELS = 8


@dataclass(frozen=True)
class LayerMaps:
    name: str
    shape: tuple[int, ...]  # of the layer's whole output
    channels: list[int]  # the most varied, which `maps` holds
    maps: Floats


def feature_maps(network: Network, row: Floats) -> list[LayerMaps]:
    layers = []
    for number, output in enumerate(network.feature_maps(row[np.newaxis]), start=1):
        maps = np.nan_to_num(output[0])
        spreads = maps.reshape(len(maps), -1).std(axis=1, dtype=np.float64)
        most_varied = np.sort(np.argsort(-spreads)[:_SHOWN_CHANNELS])
        layers.append(LayerMaps(f"convolution {number}", maps.shape, most_varied.tolist(), maps[most_varied]))
    return layers
