"""A model file's answers on labelled examples, as its Classifier gives them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cnnserve.answers.answer import OVERFLOW
from cnnserve.answers.decisions import confidence_of, names_of
from cnnserve.answers.scores import Scores, Verdicts
from cnnserve.arrays import Doubles, Integers, Marks
from cnnserve.card import Card, ClassQuality, MeasuredOn, Quality
from cnnserve.classifier import Classifier
from cnnserve.errors import BadInputError
from cnnserve_training.data.examples import Examples

_BINS = 15


@dataclass(frozen=True)
class Measurement:
    """One row for each input, however many windows it has. An input that was refused has none."""

    examples: Examples
    first_rows: Integers
    verdicts: Verdicts
    windows_right: Marks

    @property
    def card(self) -> Card:
        return self.verdicts.card

    @cached_property
    def truth(self) -> Marks:
        """Inputs by labels."""
        return self.examples.marks(len(self.card.labels), self.examples.targets[self.first_rows])

    @cached_property
    def said(self) -> Marks:
        return self.verdicts.said()

    @cached_property
    def right(self) -> Marks:
        """With several labels, all of them must be."""
        return np.asarray((self.said == self.truth).all(axis=1))

    @cached_property
    def confidence(self) -> Doubles:
        return confidence_of(self.card, self.verdicts.probabilities)

    @cached_property
    def origins(self) -> Integers:
        return self.examples.origins[self.first_rows]

    @cached_property
    def counts(self) -> list[tuple[int, int, int]]:
        """For each class: how many inputs have it, how many were given it, and how many both."""
        refused = self.examples.marks(len(self.card.labels), np.array(self.examples.refused, np.int64))
        columns = (
            self.truth.sum(axis=0) + refused.sum(axis=0),
            self.said.sum(axis=0),
            (self.truth & self.said).sum(axis=0),
        )
        return list(zip(*(each.tolist() for each in columns), strict=True))

    def text_of(self, marks: Marks) -> str:
        """Of one input's labels."""
        return ";".join(names_of(self.card, marks))

    def reliability(self) -> list[tuple[int, float, float]]:
        """For each band of confidence that has any: its count, mean confidence and accuracy."""
        bands = np.minimum(self.confidence * _BINS, _BINS - 1).astype(int)
        members = (bands == band for band in np.unique(bands))
        return [(int(own.sum()), float(self.confidence[own].mean()), float(self.right[own].mean())) for own in members]

    def quality(self, split: MeasuredOn = "test") -> Quality:
        count, unfamiliar = len(self.right) + len(self.examples.refused), self.verdicts.unfamiliar
        gaps = sum(size * abs(confidence - accuracy) for size, confidence, accuracy in self.reliability())
        return Quality(
            split=split,
            count=count,
            refused=len(self.examples.refused),
            accuracy=round(self.right.sum() / count, 6),
            window_accuracy=round(self.windows_right.mean(), 6) if len(self.windows_right) > len(self.right) else None,
            calibration_error=round(gaps / len(self.right), 6),
            uncertain_share=round(self.verdicts.uncertain.mean(), 6),
            unfamiliar_share=None if unfamiliar is None else round(unfamiliar.mean(), 6),
            classes=[
                ClassQuality(count=actual, precision=_share(hits, said), recall=_share(hits, actual))
                for actual, said, hits in self.counts
            ],
        )


def measure(classifier: Classifier, examples: Examples) -> Measurement:
    return measure_scores(classifier.run(examples.rows), examples)


def measure_scores(scores: Scores, examples: Examples) -> Measurement:
    first_rows = np.unique(examples.owners, return_index=True)[1]
    if scores.overflowed is not None:  # `predict` has no answer for it either
        raise BadInputError(f"example {examples.origins[scores.overflowed][0]}: {OVERFLOW}")
    windows_right = (scores.by_row().said() == examples.marks(len(scores.card.labels))).all(axis=1)
    return Measurement(examples, first_rows, scores.by_input(first_rows), np.asarray(windows_right))


def _share(part: int, whole: int) -> float | None:
    return round(part / whole, 6) if whole else None
