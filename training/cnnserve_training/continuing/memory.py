"""What a model file keeps of its classes, so that it can learn new ones without the old data.

For each class it is a Gaussian over the network's last features and its logits. Like the detector, it holds means over
five or more examples and at most a third as many directions as there were examples: never an input.
"""

import base64
import io
import json
from dataclasses import dataclass

import numpy as np
import onnx

from cnnserve.arrays import Floats, Integers, Marks
from cnnserve.card import Card
from cnnserve.cpus import usable_cpus
from cnnserve.inputs.kinds import kind_of
from cnnserve_training.data.examples import Examples
from cnnserve_training.data.turns import in_turns
from cnnserve_training.graphs.looking import float_shapes, showing
from cnnserve_training.main_axes import main_axes

_KEY = "cnnserve.memory"
_LEAST_EXAMPLES, _MOST_DIRECTIONS, _MOST_NUMBERS = 5, 32, 250_000
_MOST_FEATURES = 4096
_MOST_ROWS, _MOST_VALUES, _BATCH_VALUES = 10_000, 5 * 10**7, 500_000


@dataclass(frozen=True)
class Memory:
    """Each array has a row for each class, or for each set of labels."""

    tensors: list[str]  # the features. After them come the logits
    marks: Marks
    counts: Integers
    means: Floats
    directions: Floats  # each as long as its spread
    rest: Floats  # the spread that they leave, by feature

    def recalled(self, each: int, random: np.random.Generator) -> tuple[Floats, Integers]:
        """Made-up rows, and which of its own rows each came from."""
        sets, directions, width = self.directions.shape
        along = random.standard_normal((sets, each, directions), np.float32) @ self.directions
        rest = random.standard_normal((sets, each, width), np.float32) * self.rest[:, np.newaxis]
        return (self.means[:, np.newaxis] + along + rest).reshape(-1, width), np.arange(sets).repeat(each)


def last_features(graph: onnx.ModelProto, card: Card) -> list[str]:
    """What each network of the graph gives to its last layer."""
    later: set[str] = set()  # tensors that another layer takes, however indirectly
    names = []
    for node in reversed(graph.graph.node):
        is_layer, has_later_layer = node.op_type in ("Gemm", "MatMul", "Conv"), not later.isdisjoint(node.output)
        if is_layer and not has_later_layer:
            names.append(node.input[0])
        if is_layer or has_later_layer:
            later.update(node.input)
    kept: list[str] = []
    width = 0
    for name, shape in float_shapes(graph, card, names[::-1]).items():
        if len(shape) == 1 and (not kept or width + shape[0] <= _MOST_FEATURES):
            kept, width = [*kept, name], width + shape[0]
    return kept


def features_and_logits(graph: onnx.ModelProto, card: Card, tensors: list[str], examples: Examples) -> Floats:
    wanted, kind = [*tensors, graph.graph.output[0].name], kind_of(card.input)
    session, step = showing(graph, wanted, usable_cpus()), max(1, min(_BATCH_VALUES // examples.rows[:1].size, 128))
    batches = (kind.normalize(examples.rows[start : start + step]) for start in range(0, len(examples), step))
    values: Floats = np.concatenate([np.hstack(session.run(batch, wanted)) for batch in batches])
    return np.nan_to_num(values)


def remember(graph: onnx.ModelProto, card: Card, train: Examples) -> None:
    """In the graph's metadata."""
    most = min(_MOST_ROWS, _MOST_VALUES // train.rows[:1].size)
    sample, tensors = train.where(np.argsort(in_turns(train.targets, train.groups)) < most), last_features(graph, card)
    values, sets = features_and_logits(graph, card, tensors, sample), np.unique(sample.targets)
    rows = [values[sample.targets == each] for each in sets]
    store(graph, summarised(tensors, train.marks(len(card.labels), sets), np.bincount(train.targets)[sets], rows))


def summarised(tensors: list[str], marks: Marks, counts: Integers, rows: list[Floats]) -> Memory:
    """`rows` has some for each class, which had `counts` examples in all."""
    kept = [number for number, own in enumerate(rows) if min(len(own), counts[number]) >= _LEAST_EXAMPLES]
    width = rows[0].shape[1]
    most = int(np.clip(_MOST_NUMBERS // (max(1, len(kept)) * width) - 2, 0, min(width, _MOST_DIRECTIONS)))
    means, rest = np.zeros((2, len(kept), width), np.float32)
    directions = np.zeros((len(kept), most, width), np.float32)
    for place, number in enumerate(kept):
        means[place] = rows[number].mean(axis=0)
        centred = rows[number] - means[place]
        if count := min(most, min(len(centred), counts[number]) // 3):
            axes = main_axes(centred, count)
            spreads, turn = np.linalg.eigh(np.atleast_2d(np.cov(centred @ axes, rowvar=False, bias=True)))
            directions[place, :count] = (axes @ turn * np.sqrt(spreads.clip(min=0))).T
        rest[place] = np.sqrt((centred.var(axis=0) - (directions[place] ** 2).sum(axis=0)).clip(min=0))
    return Memory(tensors, marks[kept], counts[kept], means, directions, rest)


def store(graph: onnx.ModelProto, memory: Memory) -> None:
    halves = {name: getattr(memory, name).clip(-6e4, 6e4).astype(np.float16) for name in ("directions", "rest")}
    arrays = {"marks": memory.marks, "counts": memory.counts, "means": memory.means, **halves}
    fields: dict[str, object] = {"tensors": memory.tensors}
    for name, array in arrays.items():
        np.save(file := io.BytesIO(), array)
        fields[name] = base64.b64encode(file.getvalue()).decode()
    others = {each.key: each.value for each in graph.metadata_props}
    onnx.helper.set_model_props(graph, others | {_KEY: json.dumps(fields)})


def taken_from(graph: onnx.ModelProto) -> Memory | None:
    """The graph no longer has it."""
    entries = {each.key: each.value for each in graph.metadata_props}
    if _KEY not in entries:
        return None
    fields = json.loads(entries.pop(_KEY))
    onnx.helper.set_model_props(graph, entries)
    tensors = fields.pop("tensors")
    arrays = {name: np.load(io.BytesIO(base64.b64decode(text)), allow_pickle=False) for name, text in fields.items()}
    return Memory(tensors, **arrays | {name: arrays[name].astype(np.float32) for name in ("directions", "rest")})
