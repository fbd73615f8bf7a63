"""Fits a detector to a graph's own features, and builds it into the graph."""

import copy
from dataclasses import dataclass

import numpy as np
import onnx

from cnnserve.arrays import Doubles, Floats, Integers
from cnnserve.card import Card, SignalInput
from cnnserve.cpus import usable_cpus
from cnnserve.inputs.kinds import kind_of
from cnnserve_training.data.examples import Examples
from cnnserve_training.exporting.model_file import Model, reference_of, weights_id
from cnnserve_training.graphs.looking import showing
from cnnserve_training.graphs.nodes import Nodes
from cnnserve_training.unfamiliarity.distance import Distance, add_logs, fit_distance
from cnnserve_training.unfamiliarity.limits import SUM, Familiar, detector_for, usual_and_unit
from cnnserve_training.unfamiliarity.views import OF_THE_NETWORK, ONE_SIDED, add_views

_OUTPUT = "unfamiliarity"
_MOST_ROWS = 10_000
_MOST_VALUES = 10**8  # of input, which bounds the time that photos take
_BATCH_VALUES = 500_000
_AMPLE_VALIDATION = 1000  # groups, from which the limits can be set without the training data's help
_FOLDS = 5


@dataclass(frozen=True)
class _Seen:
    """Some rows' views."""

    views: dict[str, Floats]
    classes: Integers  # as the network answers, so no labels are needed
    owners: Integers
    groups: Integers

    def where(self, kept: np.ndarray) -> _Seen:
        views = {name: view[kept] for name, view in self.views.items()}
        return _Seen(views, self.classes[kept], self.owners[kept], self.groups[kept])


def with_detector(model: Model, train: Examples, validation: Examples | None) -> Model:
    """A float32 graph and its int8 twin each get their own, since their features differ."""
    graph, card = model
    is_ample = validation is not None and len(np.unique(validation.groups)) >= _AMPLE_VALIDATION
    nodes = Nodes(copy.deepcopy(graph))
    tensors = add_views(nodes, card, has_many_examples=is_ample)
    learned = _look_at(nodes.model, card, tensors, train)
    held_out = None if validation is None else _look_at(nodes.model, card, tensors, validation)
    fitted = _fit(learned)
    samples = _familiar_samples(fitted, None if is_ample else learned, held_out)

    middle, unit = usual_and_unit(samples)
    names = [*fitted, *(name for name in tensors if name not in fitted)]
    # Few examples pin down the input's own views too loosely for them to add anything but noise to the sum.
    summed = [is_ample or name in OF_THE_NETWORK for name in names]
    views = [*names, SUM] if sum(summed) > 1 else names
    columns = np.column_stack([np.eye(len(names)), summed])[:, : len(views)]
    scaled = [Familiar(((each.distances - middle) / unit).clip(min=0) @ columns, each.owners) for each in samples]

    logs = add_logs(nodes, {tensors[name]: distance for name, distance in fitted.items()})
    raw = nodes.joined([logs, *(tensors[name] for name in names[len(fitted) :])])
    beyond_usual = nodes.add("Relu", nodes.affine(raw, np.diag(1 / unit), -middle / unit))
    if len(views) > len(names):
        nodes.add("MatMul", beyond_usual, nodes.floats(columns))
    nodes.end_in(_OUTPUT, place=1, width=len(views))
    built = nodes.model
    of_clips = isinstance(card.input, SignalInput) and card.input.find_sound
    own = {"detector": detector_for(views, scaled, of_clips), "reference": reference_of(built, card.input)}
    return Model(built, card).updated(**own, weights_id=weights_id(built))


def _look_at(graph: onnx.ModelProto, card: Card, tensors: dict[str, str], examples: Examples) -> _Seen:
    kind, size = kind_of(card.input), int(np.prod(card.input.shape))
    rows = _whole_inputs(examples.owners, min(_MOST_ROWS, _MOST_VALUES // size))
    wanted = [graph.graph.output[0].name, *tensors.values()]
    session, step = showing(graph, wanted, usable_cpus()), max(1, min(_BATCH_VALUES // size, 128))
    batches, flat = [], np.zeros(len(rows), bool)
    for start in range(0, len(rows), step):
        batch = examples.rows[rows[start : start + step]]
        batches.append(session.run(kind.normalize(batch), wanted))
        if (flat_rows := kind.flat_rows(batch)) is not None:
            flat[start : start + step] = flat_rows
    logits, *views = (np.nan_to_num(np.concatenate(each)) for each in zip(*batches, strict=True))
    seen = _Seen(
        dict(zip(tensors, views, strict=True)), logits.argmax(axis=1), examples.owners[rows], examples.groups[rows]
    )
    # Flat rows are unfamiliar by rule, and would only widen the limits.
    return seen if flat.all() else seen.where(~flat)


def _whole_inputs(owners: Integers, most_rows: int) -> Integers:
    """The rows of a random choice of inputs, in order. Recordings that are too long for that are thinned."""
    _, own, sizes = np.unique(owners, return_inverse=True, return_counts=True)
    order = np.random.default_rng(0).permutation(len(sizes))
    count = max(int(np.searchsorted(np.cumsum(sizes[order]), most_rows, "right")), min(len(sizes), 200))
    rows = np.flatnonzero(np.isin(own, order[:count]))
    return rows[:: -(-len(rows) // most_rows)]


def _fit(seen: _Seen) -> dict[str, Distance]:
    return {name: fit_distance(view, seen.classes) for name, view in seen.views.items() if name not in ONE_SIDED}


def _raw_distances(fitted: dict[str, Distance], seen: _Seen) -> Doubles:
    logs = [distance.log_of(seen.views[name]) for name, distance in fitted.items()]
    return np.column_stack([*logs, *(view for name, view in seen.views.items() if name not in fitted)])


def _familiar_samples(fitted: dict[str, Distance], learned: _Seen | None, held_out: _Seen | None) -> list[Familiar]:
    """Validation rows; and where those are few, training rows under distances that were fitted without their group."""
    samples = [] if held_out is None else [Familiar(_raw_distances(fitted, held_out), held_out.owners)]
    if learned is None:
        return samples
    units = next((each for each in (learned.groups, learned.owners) if len(np.unique(each)) > 1), None)
    folds = np.unique(np.arange(len(learned.owners)) if units is None else units, return_inverse=True)[1] % _FOLDS
    distances = _raw_distances(fitted, learned)
    for fold in np.unique(folds) if folds.any() else ():
        distances[folds == fold] = _raw_distances(_fit(learned.where(folds != fold)), learned.where(folds == fold))
    return [Familiar(distances, learned.owners), *samples]
