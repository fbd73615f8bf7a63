"""Comparing two ways of answering the same held-out examples."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from cnnserve.arrays import Doubles, Integers, Marks
from cnnserve_training.data.examples import Examples
from cnnserve_training.fitting.losses import are_right

_LEAST_GAIN = 0.005
_LEAST_MARGIN, _MARGIN_SHARE = 0.02, 0.04  # of the loss, by which one that is as good may be worse: about a point
_LEAST_HITS_OF_A_CLASS = 8


@dataclass(frozen=True)
class Outcome:
    """For each example. Every class counts alike."""

    losses: Doubles  # the squared error of the probabilities, which no one example can dominate
    hits: Marks
    targets: Integers
    groups: Integers  # examples of one group are not independent evidence

    @staticmethod
    def of(logits: Tensor, examples: Examples) -> Outcome:
        probabilities = logits.softmax(1) if examples.label_sets is None else logits.sigmoid()
        errors = probabilities.double().numpy() - examples.marks(logits.shape[1])
        hits = are_right(logits, torch.from_numpy(examples.wanted)).numpy()
        return Outcome((errors**2).sum(axis=1), hits, examples.targets, examples.groups)

    @property
    def loss(self) -> float:
        return float(self._weights @ self.losses)

    @property
    def recall(self) -> float:
        return float(self._weights @ self.hits)

    @property
    def skill(self) -> float:
        return self.recall - 1 / len(np.unique(self.targets))

    def beats(self, other: Outcome, by_errors: float = 1) -> bool:
        """By more than so many standard errors."""
        return other.loss - self.loss > max(_LEAST_GAIN, by_errors * self._error(other))

    def is_as_good_as(self, other: Outcome) -> bool:
        """Shown to be so: where the evidence is thin, it is not."""
        margin = max(_LEAST_MARGIN, _MARGIN_SHARE * other.loss)
        return self.loss - other.loss + self._error(other) / 2 <= margin

    def loses_a_class_of(self, other: Outcome) -> bool:
        """Whether it gets less than half as many of some class right, where the other mostly was."""
        counts, own, theirs = (np.bincount(self.targets, each) for each in (None, self.hits, other.hits))
        return bool(((theirs >= _LEAST_HITS_OF_A_CLASS) & (2 * theirs > counts) & (2 * own < theirs)).any())

    @property
    def _weights(self) -> Doubles:
        weights = 1 / np.bincount(self.targets)[self.targets]
        return np.asarray(weights / weights.sum())

    def _error(self, other: Outcome) -> float:
        """The standard error of the difference in loss."""
        differences = self.losses - other.losses - (self.loss - other.loss)
        return float(np.linalg.norm(np.bincount(self.groups, self._weights * differences)))
