"""The views of an input that a detector compares with the training data's. Each is a short vector, and cheap.

No one view sees everything: noise can look like a class to the last layer, and a banjo has a photo's texture.
"""

import math

import numpy as np
import onnx
from onnx import numpy_helper

from cnnserve.card import Card, ImageInput
from cnnserve_training.graphs.looking import float_shapes
from cnnserve_training.graphs.nodes import Nodes

OF_THE_NETWORK = ("layers", "meaning")
ONE_SIDED = ("doubt", "plainness", "steadiness")  # single numbers, of which only a high one is odd

_DENSE = ("Gemm", "MatMul")
_FLATTENING = ("Flatten", "Reshape", "GlobalAveragePool", "GlobalMaxPool", "ReduceMean", "ReduceMax", "MaxPool")
_FEW_LAYERS, _MOST_LAYERS = 4, 8
_GRID = 7
_SHIFTS = ((0, 1), (1, 0), (3, 3))
_FLAT = 0.05  # a difference between neighbours, in the input's standard deviations
_SMALL_NETWORK, _UNKNOWN_WORK = 10**6, 10**8  # multiply-adds
_WORK_FOR_A_SAMPLE, _WORK_FOR_A_PIXEL = 2000, 6000  # that a view reads, which keeps it to a few percent of the time
_LEAST_VALUES = 96
_STRETCHES, _LEAST_CHANGE = 5, 0.005
_FRAME, _LEAST_POWER = 32, 1e-8


def add_views(nodes: Nodes, card: Card, has_many_examples: bool) -> dict[str, str]:
    """Each view's tensor, [batch, features], by its name. A small network gets fewer, so as not to be slowed."""
    source, logits = nodes.model.graph.input[0].name, nodes.model.graph.output[0].name
    spec, work = card.input, sum(layer.multiply_adds for layer in card.layers) or _UNKNOWN_WORK
    maps, hidden = _inner_tensors(nodes.model, card)
    views = {"layers": _layer_means(nodes, maps)} if maps else {}
    if views and work < _SMALL_NETWORK:
        return views
    if not isinstance(spec, ImageInput):
        # Its last layer is left out: that takes a new person's or machine's ordinary signal for a strange one.
        most_values = max(_LEAST_VALUES, work // _WORK_FOR_A_SAMPLE)
        views["spectrum"], views["steadiness"] = _spectrum_and_steadiness(nodes, source, spec.shape, most_values)
        return views
    if min(spec.height, spec.width) >= _GRID:
        views["texture"] = _texture(nodes, source, spec.shape, max(_LEAST_VALUES, work // _WORK_FOR_A_PIXEL))
    # A few photos show no usual layout, and ink framing gives everything the same one.
    if hidden and not (has_many_examples and spec.framing != "ink"):
        views["meaning"] = nodes.add("LpNormalization", hidden, axis=1)
    else:
        views["layout"] = _layout(nodes, source, spec.shape)
    if has_many_examples:  # it takes much validation data: on its training data a network has no doubts
        views["doubt"] = _doubt(nodes, logits, len(card.labels))
    elif min(spec.height, spec.width) >= _GRID:
        views["plainness"] = _plainness(nodes, views.get("layout") or _layout(nodes, source, spec.shape))
    return views


def _inner_tensors(model: onnx.ModelProto, card: Card) -> tuple[list[str], str | None]:
    """Feature maps as convolutions and the head take them, which are in memory anyway; and the last layer's input."""
    learned: set[str] = set()
    takers = []
    for node in model.graph.node:
        if node.name.startswith(("unfamiliarity/", "continued/")):  # an earlier run's, and no layer of the network
            continue
        if node.input and node.input[0] in learned and node.op_type in ("Conv", *_FLATTENING, *_DENSE):
            takers.append(node)
        if node.op_type in ("Conv", *_DENSE) or learned.intersection(node.input):
            learned.update(node.output)
    shapes = float_shapes(model, card, [name for node in takers for name in (node.input[0], node.output[0])])

    convolved = (shapes[node.input[0]] for node in takers if node.op_type == "Conv" and node.input[0] in shapes)
    axes = len(next(convolved, card.input.shape))  # a spectrogram has one more than its signal

    def is_map(name: str) -> bool:
        return len(shape := shapes.get(name, ())) == axes and math.prod(shape[1:]) > 1

    maps = [node.input[0] for node in takers if node.op_type == "Conv" or not is_map(node.output[0])]
    maps = list(dict.fromkeys(filter(is_map, maps)))
    maps = maps[1:] if len(maps) > _FEW_LAYERS else maps  # the first is the largest to read, and tells the least
    spread = np.unique(np.linspace(0, len(maps) - 1, min(len(maps), _MOST_LAYERS)).round().astype(int))
    hidden = [node.input[0] for node in takers if node.op_type in _DENSE and len(shapes.get(node.input[0], ())) == 1]
    return [maps[index] for index in spread], hidden[-1] if hidden else None


def _layer_means(nodes: Nodes, maps: list[str]) -> str:
    """How much each filter responds. Roots even out the long tails of rare ones."""
    means = nodes.add("Flatten", nodes.joined([_channel_means(nodes, each) for each in maps]))
    return nodes.add("Sqrt", nodes.add("Abs", means))


def _channel_means(nodes: Nodes, maps: str) -> str:
    graph = nodes.model.graph
    maker = next(node for node in graph.node if maps in node.output)
    if maker.op_type != "DequantizeLinear":
        return nodes.add("GlobalAveragePool", maps)
    # Between these nodes it is averaged in integers. A mean is far below the largest value, so its steps are finer.
    scale = next(numpy_helper.to_array(each) for each in graph.initializer if each.name == maker.input[1])
    steps = nodes.floats(scale / 4), *maker.input[2:]
    means = nodes.add("GlobalAveragePool", nodes.add("DequantizeLinear", *maker.input))
    return nodes.add("DequantizeLinear", nodes.add("QuantizeLinear", means, *steps), *steps)


def _texture(nodes: Nodes, source: str, shape: tuple[int, ...], most_values: int) -> str:
    """How much a picture differs from itself when shifted, and from one colour to another, and how often not at all."""
    green = shape[0] // 2  # or grey
    starts = [(green, *shift) for shift in _SHIFTS] + [(0, 0, 0)] * green
    height, width = np.array(shape[1:]) - np.max(_SHIFTS, axis=0)
    row_step = math.ceil(len(starts) * height * width / most_values)

    def part_from(start: tuple[int, ...]) -> str:
        slicing = start, np.add(start, [1, height, width]).tolist(), [1, 2, 3], [1, row_step, 1]
        return nodes.add("Slice", source, *map(nodes.integers, slicing))

    still = nodes.joined([part_from((green, 0, 0))] * len(starts))
    differences = nodes.add("Abs", nodes.add("Sub", nodes.joined([part_from(each) for each in starts]), still))
    clipped = nodes.add("Clip", differences, "", nodes.floats(_FLAT))
    means = nodes.joined([nodes.add("GlobalAveragePool", each) for each in (differences, clipped)])
    return _logarithm(nodes, nodes.add("Flatten", means), floor=0.01)


def _spectrum_and_steadiness(nodes: Nodes, source: str, shape: tuple[int, ...], most_values: int) -> tuple[str, str]:
    """A signal's power by channel and band, and how little its power changes from one stretch of it to the next."""
    channels, length = shape
    size = min(_FRAME, max(2, length // 8 * 2))
    count = max(1, length // size)
    step = math.ceil(count / max(4, most_values // (channels * size)))
    framed = nodes.add("Slice", source, *map(nodes.integers, ([0], [count * size], [2]))) if length % size else source
    framed = nodes.add("Reshape", framed, nodes.integers([-1, count, size]))
    if step > 1:
        framed = nodes.add("Slice", framed, *map(nodes.integers, ([0], [count], [1], [step])))
    count = math.ceil(count / step)

    waves = nodes.add("MatMul", framed, nodes.floats(_waves(size)))
    power = nodes.add("Mul", waves, waves)
    by_wave = nodes.add("MatMul", nodes.floats(np.full((1, count), 1 / count)), power)
    pairs = np.tile(np.eye(size // 2), (2, 1))  # a band is a cosine and a sine
    by_band = nodes.add(
        "Reshape", nodes.add("MatMul", by_wave, nodes.floats(pairs)), nodes.integers([-1, channels * (size // 2)])
    )
    by_frame = nodes.add("Reshape", nodes.add("GlobalAveragePool", power), nodes.integers([-1, channels, count]))
    # The logarithm of the mean power exceeds the mean of the stretches' logarithms by as much as they differ.
    stretches = _cells(count, min(count, _STRETCHES))
    with_mean = nodes.add("MatMul", by_frame, nodes.floats(np.column_stack([stretches, stretches.mean(axis=1)])))
    signs = np.append(np.full(stretches.shape[1], -1 / stretches.shape[1]), 1)
    logarithms = nodes.add("Flatten", _logarithm(nodes, with_mean, _LEAST_POWER))
    change = nodes.affine(logarithms, np.tile(signs, channels)[:, np.newaxis] / channels, [_LEAST_CHANGE])
    return _logarithm(nodes, by_band, _LEAST_POWER), nodes.add("Neg", nodes.add("Log", change))


def _waves(size: int) -> np.ndarray:
    """Tapered cosines and then sines, as columns. A constant gives nothing in any."""
    places = (np.arange(size)[:, np.newaxis] + 0.5) / size
    angles = 2 * np.pi * places * (np.arange(size // 2) + 0.5)
    taper = np.sin(np.pi * places) ** 2
    waves = np.hstack([np.cos(angles), np.sin(angles)]) * taper
    return np.asarray((waves - taper * waves.sum(axis=0) / taper.sum()) / math.sqrt(size))


def _logarithm(nodes: Nodes, values: str, floor: float) -> str:
    return nodes.add("Log", nodes.add("Add", values, nodes.floats(floor)))


def _layout(nodes: Nodes, source: str, shape: tuple[int, ...]) -> str:
    """Where a picture is light, on a coarse grid."""
    channels, height, width = shape
    across = nodes.add("MatMul", nodes.add("Reshape", source, nodes.integers([-1, width])), nodes.floats(_cells(width)))
    rows = nodes.add("Reshape", across, nodes.integers([-1, channels * height, _GRID]))
    down = np.tile(_cells(height).T, channels) / channels
    return nodes.add("Flatten", nodes.add("MatMul", nodes.floats(down), rows))


def _plainness(nodes: Nodes, layout: str) -> str:
    """How little the cells of the layout differ. Behind a lens cap, a sensor's noise can pass for a fine grain."""
    cells = _GRID**2
    deviations = nodes.add("Abs", nodes.add("MatMul", layout, nodes.floats(np.eye(cells) - 1 / cells)))
    return nodes.add("Neg", nodes.add("Log", nodes.affine(deviations, np.full((cells, 1), 1 / cells), [_LEAST_CHANGE])))


def _cells(size: int, cells: int = _GRID) -> np.ndarray:
    """The matrix that averages `size` places into `cells`."""
    members = np.eye(cells)[np.arange(size) * cells // size]
    return np.asarray(members / members.sum(axis=0).clip(min=1))


def _doubt(nodes: Nodes, logits: str, classes: int) -> str:
    """How little the top class stands out from the rest."""
    mean = nodes.add("MatMul", logits, nodes.floats(np.full((classes, 1), 1 / classes)))
    return nodes.add("Sub", mean, nodes.reduced("ReduceMax", logits, axis=1))
