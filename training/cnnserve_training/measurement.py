"""A model file's answers on labelled examples, as its Classifier gives them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cnnserve.answers.answer import OVERFLOW
from cnnserve.answers.scores import Doubles, Marks, Scores
from cnnserve.card import Card, ClassQuality, MeasuredOn, Quality
from cnnserve.classifier import Classifier
from cnnserve.errors import BadInputError
from cnnserve_training.data.dataset import Integers
from cnnserve_training.data.examples import Examples

_BINS = 15


@dataclass(frozen=True)
class Measurement:
    """One row for each input, however many windows it has. An input that was refused has none."""

    card: Card
    examples: Examples
    first_rows: Integers
    probabilities: Doubles
    uncertain: Marks
    unfamiliar: Marks | None
    window_answers: Integers

    @cached_property
    def targets(self) -> Integers:
        return self.examples.targets[self.first_rows]

    @cached_property
    def answers(self) -> Integers:
        return np.asarray(self.probabilities.argmax(axis=1))

    @cached_property
    def confidence(self) -> Doubles:
        return np.asarray(self.probabilities.max(axis=1))

    def reliability(self) -> list[tuple[int, float, float]]:
        """For each band of confidence that has any: its count, mean confidence and accuracy."""
        bands = np.minimum(self.confidence * _BINS, _BINS - 1).astype(int)
        members = (bands == band for band in np.unique(bands))
        right = self.answers == self.targets
        return [(int(own.sum()), float(self.confidence[own].mean()), float(right[own].mean())) for own in members]

    def quality(self, split: MeasuredOn = "test") -> Quality:
        right, size = self.answers == self.targets, len(self.card.labels)
        refused = np.array(self.examples.refused, np.int64)
        actual = np.bincount(np.concatenate([self.targets, refused]), minlength=size).tolist()
        has_windows = len(self.window_answers) > len(right)
        answered = np.bincount(self.answers, minlength=size).tolist()
        hits = np.bincount(self.targets[right], minlength=size).tolist()
        gaps = sum(count * abs(confidence - accuracy) for count, confidence, accuracy in self.reliability())
        return Quality(
            split=split,
            count=sum(actual),
            refused=len(refused),
            accuracy=round(sum(hits) / sum(actual), 6),
            window_accuracy=round(np.mean(self.window_answers == self.examples.targets), 6) if has_windows else None,
            calibration_error=round(gaps / len(right), 6),
            uncertain_share=round(self.uncertain.mean(), 6),
            unfamiliar_share=None if self.unfamiliar is None else round(self.unfamiliar.mean(), 6),
            classes=[
                ClassQuality(count=count, precision=_share(hit, said), recall=_share(hit, count))
                for count, said, hit in zip(actual, answered, hits, strict=True)
            ],
        )


def measure(classifier: Classifier, examples: Examples) -> Measurement:
    return measure_scores(classifier.run(examples.rows), examples)


def measure_scores(scores: Scores, examples: Examples) -> Measurement:
    first_rows = np.unique(examples.owners, return_index=True)[1]
    if scores.overflowed is not None:  # `predict` has no answer for it either
        raise BadInputError(f"example {examples.origins[scores.overflowed][0]}: {OVERFLOW}")
    verdicts = scores.by_input(first_rows)
    marks, window_answers = (verdicts.uncertain, verdicts.unfamiliar), scores.logits.argmax(axis=1)
    return Measurement(scores.card, examples, first_rows, verdicts.probabilities, *marks, window_answers)


def _share(part: int, whole: int) -> float | None:
    return round(part / whole, 6) if whole else None
