"""Each vector's most similar others, without comparing every pair of a large set."""

import math

import numpy as np

from cnnserve.arrays import Floats, Integers

_MOST_COMPARED_WHOLE = 4000
_CELLS_OF_EACH = 3  # a vector lies in its nearest few cells, so that a border seldom parts two that are close
_ROWS_AT_ONCE = 1024


def nearest(vectors: Floats, count: int) -> tuple[Integers, Floats]:
    """For each, `count` others and their dot products with it, highest first. Where there are too few, -1 fills."""
    if len(vectors) <= _MOST_COMPARED_WHOLE:
        return _among(vectors, np.arange(len(vectors)), np.arange(len(vectors)), count)
    pivots = vectors[np.random.default_rng(0).permutation(len(vectors))[: math.isqrt(len(vectors)) // 2]]
    cells = np.concatenate([np.argsort(-part @ pivots.T)[:, :_CELLS_OF_EACH] for part in _in_parts(vectors)])
    others, products = np.zeros((len(vectors), count), np.int64), np.zeros((len(vectors), count), np.float32)
    for cell in range(len(pivots)):
        if len(own := np.flatnonzero(cells[:, 0] == cell)):
            others[own], products[own] = _among(vectors, own, np.flatnonzero((cells == cell).any(axis=1)), count)
    return others, products


def _among(vectors: Floats, asking: Integers, candidates: Integers, count: int) -> tuple[Integers, Floats]:
    columns, found, similarities = vectors[candidates].T, [], []
    candidates = np.append(candidates, np.full(count, -1))
    for rows in _in_parts(asking):
        products = np.pad(vectors[rows] @ columns, ((0, 0), (0, count)), constant_values=-1)
        products[rows[:, np.newaxis] == candidates] = -2
        best = np.argpartition(-products, count - 1, axis=1)[:, :count]
        best = np.take_along_axis(best, np.argsort(-np.take_along_axis(products, best, axis=1), axis=1), axis=1)
        found.append(candidates[best])
        similarities.append(np.take_along_axis(products, best, axis=1))
    return np.concatenate(found), np.concatenate(similarities)


def _in_parts(rows: np.ndarray) -> list[np.ndarray]:
    return np.array_split(rows, math.ceil(len(rows) / _ROWS_AT_ONCE))
