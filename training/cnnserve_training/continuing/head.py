"""A new last layer, over a trained network's features and logits, that starts from the answers it gave."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from cnnserve.arrays import Doubles, Floats, Marks
from cnnserve.card import Card
from cnnserve_training.continuing.memory import Memory, summarised
from cnnserve_training.fitting.losses import cross_entropy
from cnnserve_training.fitting.optimizers import minimise

_RECALLED_ROWS, _LEAST_RECALLED, _MOST_RECALLED = 10_000, 20, 1000  # in all, and of each class
_PENALTY, _PENALTY_OF_OLD_CLASSES = 1e-3, 3e-2  # on changes, with features of unit spread
_STEPS = 150


@dataclass(frozen=True)
class Lessons:
    """Real rows, and rows that the model recalls. Each has the features, and then the old logits."""

    values: Floats
    marks: Marks
    weights: Doubles  # how many examples each stands for
    is_real: Marks


def lessons_of(values: Floats, marks: Marks, memory: Memory | None, seed: int) -> Lessons:
    real = Lessons(values, marks, np.ones(len(values)), np.ones(len(values), bool))
    if memory is None or not len(memory.counts):
        return real
    each = int(np.clip(_RECALLED_ROWS // len(memory.counts), _LEAST_RECALLED, _MOST_RECALLED))
    recalled, sets = memory.recalled(each, np.random.default_rng(seed))
    old_marks = np.pad(memory.marks, ((0, 0), (0, marks.shape[1] - memory.marks.shape[1])))
    return Lessons(
        np.concatenate([values, recalled]),
        np.concatenate([marks, old_marks[sets]]),
        np.concatenate([real.weights, memory.counts[sets] / each]),
        np.arange(len(values) + len(sets)) < len(values),
    )


def fit_head(lessons: Lessons, old: Card) -> tuple[Doubles, Doubles]:
    """Weights and offsets that give the new logits. Every class counts alike, however few its examples."""
    known, classes, temperature = len(old.labels), lessons.marks.shape[1], old.calibration.temperature
    sets = _sets_of(lessons)[1]
    shares = lessons.weights / np.bincount(sets, lessons.weights)[sets]
    if old.multi_label:  # sets of labels are many and rare, so there only new labels are raised to a fair share
        usual = (lessons.weights @ lessons.marks[:, :known]).mean()
        raised = (usual / lessons.marks[:, known:].sum(axis=0).clip(min=1)).clip(min=1) * lessons.marks[:, known:]
        shares = lessons.weights * raised.max(axis=1, initial=1)
    values, weights = torch.from_numpy(lessons.values), torch.from_numpy(shares / shares.sum()).float()
    mean = weights @ values
    spread = (weights @ (values - mean).square()).sqrt()
    scale = 1 / (spread + 0.1 * spread.mean())
    scaled = (values - mean) * scale
    as_before = torch.nn.functional.pad(values[:, -known:] / temperature, [0, classes - known])
    wanted = torch.from_numpy(lessons.marks if old.multi_label else lessons.marks.argmax(axis=1))
    penalties = torch.where(torch.arange(classes) < known, _PENALTY_OF_OLD_CLASSES, _PENALTY)
    changes, offsets = (
        torch.zeros(values.shape[1], classes, requires_grad=True),
        torch.zeros(classes, requires_grad=True),
    )

    def cost() -> Tensor:
        misfit = weights @ cross_entropy(as_before + scaled @ changes + offsets, wanted, smoothing=0)
        return misfit + penalties @ changes.square().sum(0) + _PENALTY * offsets[:known].square().sum()

    minimise(cost, [changes, offsets], _STEPS)
    matrix = (temperature * scale[:, None] * changes).detach().double().numpy()
    shifts = temperature * offsets.detach().double().numpy() - mean.numpy() @ matrix
    matrix[-known:, :known] += np.eye(known)
    return matrix, shifts


def memory_after(lessons: Lessons, tensors: list[str], logits: Floats, known: int) -> Memory:
    """Of all the classes, with the new logits in place of the `known` old ones."""
    values, (marks, sets) = np.hstack([lessons.values[:, :-known], logits]), _sets_of(lessons)
    random, rows = np.random.default_rng(0), []
    for own in (np.flatnonzero(sets == each) for each in range(len(marks))):
        chances = lessons.weights[own] / lessons.weights[own].sum()
        rows.append(values[own if lessons.is_real[own].all() else random.choice(own, len(own), p=chances)])
    return summarised(tensors, marks, np.bincount(sets, lessons.weights).round().astype(np.int64), rows)


def _sets_of(lessons: Lessons) -> tuple[Marks, np.ndarray]:
    marks, sets = np.unique(lessons.marks, axis=0, return_inverse=True)
    return marks, sets.ravel()
