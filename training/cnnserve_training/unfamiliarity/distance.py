"""The Mahalanobis distance of a view from the nearest class, fitted in NumPy and written as nodes.

It keeps only what many examples share: means of five or more, and a third as many directions as there are examples.
"""

from dataclasses import dataclass

import numpy as np

from cnnserve.arrays import Doubles, Floats, Integers
from cnnserve_training.graphs.nodes import Nodes
from cnnserve_training.main_axes import main_axes

_LEAST_IN_CLASS, _MOST_CLASSES = 5, 32
_MOST_CLUSTERS, _LEAST_IN_CLUSTER = 12, 40
_MOST_DIRECTIONS = 96
_SHRINKAGE, _LEAST_SPREAD = 0.02, 1e-4
_LEAST = 0.5  # added to a squared distance, so that rounding cannot make it negative


@dataclass(frozen=True)
class Distance:
    mean: Doubles
    directions: Doubles  # features by directions, in which each class has unit spread
    centres: Doubles  # classes by directions
    # What the directions leave out is the whole length less theirs, so the squares of both are weighted.
    along_weights: Doubles
    rest_weights: Doubles

    def log_of(self, view: Floats) -> Doubles:
        centred = view - self.mean
        along = centred @ self.directions
        length = along**2 @ self.along_weights + centred**2 @ self.rest_weights
        from_centres = length[:, np.newaxis] - 2 * along @ self.centres.T + (self.centres**2).sum(axis=1)
        return np.asarray(np.log(from_centres.min(axis=1) + _LEAST))


def add_logs(nodes: Nodes, views: dict[str, Distance]) -> str:
    """`log_of` for each tensor, as columns. One product serves all, since each node costs a microsecond a batch."""
    distances = list(views.values())
    with_rest = {view: each for view, each in views.items() if each.rest_weights.any()}
    along = nodes.joined(
        [nodes.affine(view, each.directions, -each.mean @ each.directions) for view, each in views.items()]
    )
    centred = [nodes.add("Sub", view, nodes.floats(each.mean)) for view, each in with_rest.items()]
    terms = nodes.joined([*(nodes.add("Mul", each, each) for each in (along, *centred)), along])

    most = max(len(each.centres) for each in distances)
    centres = [np.resize(each.centres, (most, each.centres.shape[1])) for each in distances]  # repeats change nothing

    def to_own_columns(place: int, weights: Doubles) -> Doubles:
        columns = np.zeros((len(weights), len(distances), most))
        columns[:, place] = weights.reshape(len(weights), -1)
        return columns.reshape(len(weights), -1)

    weights = [
        *(to_own_columns(place, each.along_weights) for place, each in enumerate(distances)),
        *(to_own_columns(place, each.rest_weights) for place, each in enumerate(distances) if each.rest_weights.any()),
        *(to_own_columns(place, -2 * each.T) for place, each in enumerate(centres)),
    ]
    offsets = np.concatenate([(each**2).sum(axis=1) for each in centres]) + _LEAST
    by_view = nodes.add(
        "Reshape", nodes.affine(terms, np.vstack(weights), offsets), nodes.integers([-1, len(views), most])
    )
    return nodes.add("Log", nodes.reduced("ReduceMin", by_view, axis=2, keepdims=0))


def fit_distance(view: Floats, classes: Integers) -> Distance:
    mean, spread = view.mean(axis=0, dtype=np.float64), view.std(axis=0, dtype=np.float64)
    # A filter or channel that never changes must not count without limit, even where most are so: rounding would rule.
    scale = 1 / (spread + max(0.1 * np.median(spread), 0.01 * spread.mean(), _LEAST_SPREAD))
    scaled = ((view - mean) * scale).astype(np.float32)
    count, features = scaled.shape
    axes = main_axes(scaled, max(1, min(count // 3, _MOST_DIRECTIONS)))
    along = (scaled @ axes).astype(np.float64)

    classes = _split(classes, along)
    sizes = np.bincount(classes)
    largest = [each for each in np.argsort(-sizes)[:_MOST_CLASSES] if sizes[each] >= _LEAST_IN_CLASS]
    centres, own_centres = [], np.zeros_like(along)
    for each in largest:
        centres.append(along[classes == each].mean(axis=0))
        own_centres[classes == each] = centres[-1]
    if sizes[largest].sum() < count:  # the rare classes share the mean of all
        centres.append(np.zeros(along.shape[1]))
    within = along - own_centres
    spreads, turn = np.linalg.eigh(within.T @ within / count)

    left = features - axes.shape[1]
    rest = max(0, float((scaled**2).sum(dtype=np.float64) - (along**2).sum())) / count
    floor = _SHRINKAGE * (spreads.sum() + rest) / features + 1e-6
    spreads = spreads.clip(min=0) + floor
    whiten = turn / np.sqrt(spreads)
    rest_weight = 1 / (rest / left + floor) if left else 0
    directions = scale[:, np.newaxis] * axes @ whiten
    return Distance(mean, directions, np.array(centres) @ whiten, 1 - spreads * rest_weight, scale**2 * rest_weight)


def _split(classes: Integers, along: Doubles) -> Integers:
    """Where classes are few, the largest are halved along their longest axis: the gap within one may be foreign."""
    clusters = classes.copy()
    for _ in range(_MOST_CLUSTERS - len(np.unique(classes))):
        members = np.flatnonzero(clusters == np.bincount(clusters).argmax())
        if len(members) < 2 * _LEAST_IN_CLUSTER:
            break
        centred = along[members] - along[members].mean(axis=0)
        longest = np.linalg.eigh(centred.T @ centred)[1][:, -1]
        clusters[members[centred @ longest > 0]] = clusters.max() + 1
    return clusters
