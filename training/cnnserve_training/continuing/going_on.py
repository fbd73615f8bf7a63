"""A trained model with a new last layer, as a model file. The layers below stay as they are."""

from pathlib import Path

import numpy as np
import onnx

from cnnserve.answers.scores import Scores
from cnnserve.card import FORMAT_VERSION, Card, Detector
from cnnserve.errors import UsageError
from cnnserve_training.continuing.head import fit_head, lessons_of, memory_after
from cnnserve_training.continuing.memory import features_and_logits, last_features, store, taken_from
from cnnserve_training.data.dataset import Dataset
from cnnserve_training.data.split import Split
from cnnserve_training.exporting.calibration import with_baseline
from cnnserve_training.exporting.model_file import Model, reference_of, weights_id
from cnnserve_training.exporting.publish import Published, finish, measured_and_written
from cnnserve_training.graphs.edits import drop_unused_nodes
from cnnserve_training.graphs.nodes import Nodes
from cnnserve_training.notes import note
from cnnserve_training.unfamiliarity.detector import with_detector

_LEAST_TO_STAND_FOR_A_CLASS = 30  # examples, from which a detector and int8's ranges can be made anew
_LEAST_WITHOUT_MEMORY = 5
_BASELINE_ROWS = 10_000


def go_on(old: Model, dataset: Dataset, split: Split, seed: int, background: str | None, out: Path) -> Published:
    graph, labels, known = old.graph, dataset.class_names(), len(old.card.labels)
    memory = taken_from(graph)
    tensors = memory.tensors if memory else last_features(_without_detector(graph), old.card)
    marks = split.train.marks(len(labels))
    counts = marks.sum(axis=0)
    remembered = memory.marks.any(axis=0) if memory else np.zeros(known, bool)
    if lacking := [labels[index] for index in np.flatnonzero(~remembered & (counts[:known] < _LEAST_WITHOUT_MEMORY))]:
        raise UsageError(
            f"the model keeps no summary of {', '.join(lacking[:12])}, so it would forget them: "
            f"add {_LEAST_WITHOUT_MEMORY} or more examples of each, and better as many as it first had"
        )
    note(f"going on with {len(split.train):,} examples; new classes: {', '.join(labels[known:]) or 'none'}")

    lessons = lessons_of(features_and_logits(graph, old.card, tensors, split.train), marks, memory, seed)
    matrix, shifts = fit_head(lessons, old.card)
    logits = (lessons.values @ matrix + shifts).astype(np.float32)
    _add_head(graph, tensors, matrix, shifts)
    store(graph, memory_after(lessons, tensors, logits, known))
    card = _card_after(old.card, graph, dataset, seed, background)
    typical = np.random.default_rng(0).choice(len(logits), _BASELINE_ROWS, p=lessons.weights / lessons.weights.sum())
    card = with_baseline(card, Scores(card, logits[typical]))
    note("`compare` shows what the old classes gained or lost")

    if old.card.detector is None or counts.min() >= _LEAST_TO_STAND_FOR_A_CLASS:
        plain = _without_detector(graph)
        models = finish(plain, card.model_copy(update={"detector": None, "weights_id": weights_id(plain)}), split, True)
    else:
        note(f"no int8 file: that takes {_LEAST_TO_STAND_FOR_A_CLASS} examples of every class")
        models = [_with_second_detector(Model(graph, card), split)]
    return measured_and_written(models, split, out)


def _without_detector(graph: onnx.ModelProto) -> onnx.ModelProto:
    plain = onnx.ModelProto()
    plain.CopyFrom(graph)
    del plain.graph.output[1:]
    drop_unused_nodes(plain.graph)
    read = {name for node in plain.graph.node for name in node.input}
    kept = [each for each in graph.graph.initializer if each.name in read or not each.name.startswith("unfamiliarity/")]
    del plain.graph.initializer[:]
    plain.graph.initializer.extend(kept)
    return plain


def _add_head(graph: onnx.ModelProto, tensors: list[str], matrix: np.ndarray, shifts: np.ndarray) -> None:
    nodes, output = Nodes(graph, "continued/"), graph.graph.output[0].name
    nodes.affine(nodes.joined([*tensors, nodes.renamed(output)]), matrix, shifts)
    nodes.end_in(output, place=0, width=len(shifts))


def _card_after(old: Card, graph: onnx.ModelProto, dataset: Dataset, seed: int, background: str | None) -> Card:
    """The calibration stays: new data is often the hard cases, which would make every answer look doubtful."""
    labels = dataset.class_names()
    if old.rule:
        note("the old model's goals no longer hold, and are dropped: `calibrate` sets them again")
    origin = {"source": f"{old.provenance.source}, continued", "dataset": dataset.name, "seed": seed, "recipe": None}
    fields: dict[str, object] = {
        "format_version": FORMAT_VERSION,
        "description": f"{old.description} Continued on {dataset.name}.",
        "labels": labels,
        "rule": None,
        "quality": None,
        "background": background,
        "provenance": old.provenance.model_copy(update=origin),
        "reference": reference_of(graph, old.input),
        "weights_id": weights_id(graph),
    }
    if old.thresholds:
        kept = [] if old.rule else old.thresholds
        fields["thresholds"] = kept + [0.5] * (len(labels) - len(kept))
    return old.model_copy(update=fields)


def _with_second_detector(old: Model, split: Split) -> Model:
    """An input is familiar if it is like what the old model knew, or like the new data."""
    first = Nodes(old.graph).renamed(old.graph.graph.output[1].name)
    del old.graph.graph.output[1:]
    graph, card = with_detector(old, split.train, split.validation)
    assert old.card.detector and card.detector
    nodes, output = Nodes(graph), graph.graph.output[1].name
    shares, for_means = [], 1.0
    for distances, detector in ((first, old.card.detector), (nodes.renamed(output), card.detector)):
        shares.append(
            nodes.reduced("ReduceMax", nodes.add("Div", distances, nodes.floats(detector.row_limits)), axis=1)
        )
        for_means = min(for_means, max(np.divide(detector.mean_limits, detector.row_limits)))
    nodes.add("Min", *shares)
    nodes.end_in(output, place=1, width=1)
    either = Detector(views=["nearest"], row_limits=[1], mean_limits=[for_means], usual_rows=card.detector.usual_rows)
    return Model(graph, card).updated(detector=either, weights_id=weights_id(graph))
