"""A look inside a network, in one pass: its feature maps, and its logits with each cell of its last maps hidden.

Most networks for photos end by pooling a small grid of features. Hiding a cell of that grid needs only the layers after
the pooling to run again, where hiding a patch of the picture needs them all.
"""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from cnnserve.arrays import Floats
from cnnserve.card import Card, reference_inputs
from cnnserve.engine.onnx_file import OnnxFile
from cnnserve.engine.session import Session, Tensors

_POOLINGS = ("GlobalAveragePool", "GlobalMaxPool", "ReduceMean", "ReduceMax")
_LEAST_SIDE, _MOST_CELLS = 4, 256
_MASKS, _FLOAT = "cnnserve/masks", 1


@dataclass(frozen=True)
class Look:
    logits: Floats  # for the row as it is, and then with each cell hidden
    maps: Tensors  # those that the card names
    spectrogram: Floats | None  # channels by bands by frames


class Inside:
    def __init__(self, file: OnnxFile, card: Card, logits: str) -> None:
        graph = file.parsed().graph
        self._spectrogram = _spectrogram_in(graph, card)
        self._outputs = [logits, *card.feature_maps, *self._spectrogram]
        self.grid: tuple[int, ...] | None = None  # of the last maps, if their cells can be hidden
        pooled = list({node.input[0] for node in _last_poolings(graph, logits)})
        self._session = Session(file.with_outputs(list({*self._outputs[1:], *pooled})))
        if pooled and len(card.input.shape) == 3:
            with suppress(Exception):  # an imported graph may tie its last layers to the input's batch size
                self._hide_cells(file, pooled, reference_inputs(0, 1, card.input.shape))

    def look(self, row: Floats) -> Look:
        logits, *tensors = self._session.run(row[np.newaxis], self._outputs)
        maps = [each[0] for each in tensors]
        spectrogram = maps.pop() if self._spectrogram else None
        # Where probes answer alone, the first convolution is theirs, and reads the waveform.
        return Look(logits, maps, spectrogram if spectrogram is not None and spectrogram.ndim == 3 else None)

    def _hide_cells(self, file: OnnxFile, pooled: list[str], trial: Floats) -> None:
        expected, *last_maps = self._session.run(trial, [self._outputs[0], *pooled])
        grids = {each.shape[2:] for each in last_maps}
        if len(grids) != 1 or len(grid := grids.pop()) != 2 or min(grid) < _LEAST_SIDE or np.prod(grid) > _MOST_CELLS:
            return

        model, cells = file.parsed(), grid[0] * grid[1]
        graph = model.graph
        nodes, poolings = _needed_for(graph, self._outputs), _last_poolings(graph, self._outputs[0])
        masks = 1 - np.eye(1 + cells, cells, k=-1, dtype="<f4")
        graph.initializer.add(name=_MASKS, data_type=_FLOAT, dims=[1 + cells, 1, *grid], raw_data=masks.tobytes())
        del graph.node[:], graph.output[:], graph.value_info[:]  # stated shapes would tie all to one batch size
        for node in nodes:
            if node in poolings:  # one row times all the masks is a batch
                masked = f"{node.output[0]}/masked"
                graph.node.add(op_type="Mul", input=[node.input[0], _MASKS], output=[masked])
                node.input[0] = masked
            graph.node.append(node)
        for name in self._outputs:
            graph.output.add(name=name)
        session = Session(model.SerializeToString())
        [found] = session.run(trial, self._outputs[:1])
        if len(found) == 1 + cells and np.allclose(found[0], expected[0], atol=1e-3 * np.ptp(expected)):
            self._session, self.grid = session, grid


def _spectrogram_in(graph: Any, card: Card) -> list[str]:
    """Its tensor, if the network begins with one: what the first convolution reads."""
    if not card.layers or "spectrogram" not in card.layers[0].name:
        return []
    return [node.input[0] for node in graph.node if node.op_type == "Conv"][:1]


def _needed_for(graph: Any, outputs: Iterable[str]) -> list[Any]:
    """Its nodes, in order."""
    wanted, needed = set(outputs), []
    for node in reversed(graph.node):
        if wanted.intersection(node.output):
            wanted.update(node.input)
            needed.append(node)
    return needed[::-1]


def _last_poolings(graph: Any, logits: str) -> list[Any]:
    """Those that no other follows. An ensemble has one for each member."""
    poolings = [node for node in _needed_for(graph, [logits]) if node.op_type in _POOLINGS]
    followed = _needed_for(graph, [node.input[0] for node in poolings])
    return [node for node in poolings if node not in followed]
