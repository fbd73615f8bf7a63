"""Makes probabilities honest, and sets the thresholds, from validation data."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from cnnserve.answers.decisions import confidence_of, said
from cnnserve.answers.scores import Scores
from cnnserve.arrays import Doubles, Marks
from cnnserve.card import Baseline, Calibration, Card
from cnnserve_training.data.dataset import marks_of

_PRIOR_SPREAD = 0.7  # of the temperature's logarithm: a few faultless examples must not drive it to zero
_MOST_FLAGGED, _HIGHEST_THRESHOLD = 0.25, 0.95
_LABEL_THRESHOLDS = np.arange(0.05, 0.96, 0.01).round(2)


def uncalibrated(classes: int) -> Calibration:
    """The threshold is halfway from chance to 1."""
    return Calibration(temperature=1, uncertain_below=round((1 + 1 / classes) / 2, 4))


def calibrated(scores: Scores, wanted: NDArray[Any]) -> Card:
    """Their card, with its calibration and baseline, and a multi-label model's thresholds.

    `wanted` has each row's true class, or its marks. Blank rows play no part: no calibration changes their answer.
    """
    card, inked = scores.card, slice(None) if scores.blank is None else ~scores.blank
    truth = marks_of(wanted, len(card.labels))[inked]
    card = _with(card, uncalibrated(2 if card.multi_label else len(card.labels)))
    if len(truth):
        least_threshold, own = card.calibration.uncertain_below, Scores(card, scores.logits[inked])
        card = _at(card, _likeliest_temperature(own, truth))
        probabilities = Scores(card, own.logits).by_row().probabilities
        if card.multi_label:
            thresholds = [_label_threshold(*each) for each in zip(probabilities.T, truth.T, strict=True)]
            card = card.model_copy(update={"thresholds": thresholds})
        threshold = round(
            min(max(_uncertain_below(card, probabilities, truth), least_threshold), _HIGHEST_THRESHOLD), 4
        )
        card = _with(card, card.calibration.model_copy(update={"uncertain_below": threshold}))
    return with_baseline(card, scores)


def with_baseline(card: Card, scores: Scores) -> Card:
    """Of the first label of each answer, which is what a server counts."""
    classes, confidence = Scores(card, scores.logits, scores.blank).by_row().chosen()
    shares = np.bincount(classes, minlength=len(card.labels)) / len(classes)
    baseline = Baseline(class_shares=shares.round(6).tolist(), mean_confidence=round(confidence.mean(), 6))
    return card.model_copy(update={"baseline": baseline})


def _with(card: Card, calibration: Calibration) -> Card:
    return card.model_copy(update={"calibration": calibration})


def _at(card: Card, temperature: float) -> Card:
    return _with(card, card.calibration.model_copy(update={"temperature": temperature}))


def _likeliest_temperature(scores: Scores, truth: Marks) -> float:
    def cost(log_temperature: float) -> float:
        probabilities = Scores(_at(scores.card, np.exp(log_temperature)), scores.logits).by_row().probabilities
        of_truth = (
            np.where(truth, probabilities, 1 - probabilities) if scores.card.multi_label else probabilities[truth]
        )
        return float(-np.log(of_truth + 1e-12).sum() + (log_temperature / _PRIOR_SPREAD) ** 2 / 2)

    coarse = min(np.linspace(-3, 3, 31), key=cost)
    fine = min(coarse + np.linspace(-0.2, 0.2, 21), key=cost)
    return round(float(np.exp(fine)), 4)


def _label_threshold(probabilities: Doubles, truth: Marks) -> float:
    """For the best F1. Of those within half an example of that, the nearest to a half: the rest is noise."""
    given = probabilities >= _LABEL_THRESHOLDS[:, np.newaxis]
    f1 = 2 * (given & truth).sum(axis=1) / (given.sum(axis=1) + truth.sum()).clip(min=1)
    good = _LABEL_THRESHOLDS[f1 >= f1.max() - 0.5 / max(1, int(truth.sum()))]
    return float(good[np.abs(good - 0.5).argmin()])


def _uncertain_below(card: Card, probabilities: Doubles, truth: Marks) -> float:
    """Flags twice as many rows as are wrong, within bounds."""
    flagged_share = min(_MOST_FLAGGED, 2 * float((said(card, probabilities) != truth).any(axis=1).mean()))
    return float(np.quantile(confidence_of(card, probabilities), flagged_share)) if flagged_share else 0
