"""From logits to probabilities, and from those to labels, as a card says."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from cnnserve.arrays import Doubles, Marks
from cnnserve.card import Card

_TINY = 1e-30


def softmax(logits: NDArray[Any], temperature: float) -> Doubles:
    odds = logits.astype(np.float64)
    odds -= np.maximum.reduce(odds, 1, keepdims=True)
    odds /= temperature
    np.exp(odds, out=odds)
    odds /= np.add.reduce(odds, 1, keepdims=True)
    return odds


def probabilities_of(card: Card, logits: NDArray[Any]) -> Doubles:
    if card.thresholds is None:
        return softmax(logits, card.calibration.temperature)
    return np.asarray(np.exp(-np.logaddexp(0, logits.astype(np.float64) / -card.calibration.temperature)))


def logits_of(card: Card, probabilities: Doubles) -> Doubles:
    """Logits that give these probabilities."""
    odds = probabilities / (1 - probabilities).clip(min=_TINY) if card.multi_label else probabilities
    return np.asarray(np.log(odds.clip(min=_TINY)) * card.calibration.temperature)


def merits(card: Card, probabilities: Doubles) -> Doubles:
    """What classes are ranked by."""
    return probabilities * card.rule.weights if card.rule and card.rule.weights else probabilities


def with_rule(card: Card | None, logits: NDArray[Any]) -> NDArray[Any]:
    """For callers who take the highest logit themselves."""
    if not (card and card.rule and card.rule.weights):
        return logits
    return np.asarray(logits + card.calibration.temperature * np.log(card.rule.weights), logits.dtype)


def said(card: Card, probabilities: Doubles) -> Marks:
    """For each row, the labels that the model gives it."""
    if card.thresholds is not None:
        return probabilities >= np.array(card.thresholds)
    return np.asarray(merits(card, probabilities).argmax(axis=1)[:, np.newaxis] == np.arange(len(card.labels)))


def names_of(card: Card, marks: Marks) -> list[str]:
    return [card.labels[index] for index in np.flatnonzero(marks).tolist()]


def confidence_of(card: Card, probabilities: Doubles) -> Doubles:
    """The probability of each row's answer. Of several labels, that of the one whose yes or no is least likely."""
    if card.thresholds is not None:
        return np.asarray(np.where(said(card, probabilities), probabilities, 1 - probabilities).min(axis=1))
    if card.rule:
        return probabilities[said(card, probabilities)]
    return np.asarray(np.maximum.reduce(probabilities, 1))
