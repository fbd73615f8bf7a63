"""Setting a model's decision so that it meets goals for recall or precision."""

import numpy as np

from cnnserve.answers.decisions import merits, said
from cnnserve.arrays import Doubles, Marks
from cnnserve.card import Card, Goal, Rule
from cnnserve.errors import UsageError

_ROUNDS = 30
_TINY = 1e-300
_BEYOND_THE_LAST = 1.0  # in log-odds, where no input lies on the other side of the cut


def with_goals(card: Card, goals: list[Goal], probabilities: Doubles, truth: Marks) -> Card:
    """Each goal moves its own label's cut, and no further than it must. They take turns until all are met."""
    weights = None if card.multi_label else [1.0] * len(card.labels)
    card = card.model_copy(update={"rule": Rule(goals=goals, weights=weights)})
    for goal in goals:
        if not truth[:, card.labels.index(goal.label)].any():
            raise UsageError(f"the data has no example of {goal.label}, so no goal can be set for it")
    for _ in range(_ROUNDS):
        unmet = [goal for goal in goals if _reached(card, goal, probabilities, truth) < goal.least]
        if not unmet:
            return card
        card = _meeting(card, unmet[0], probabilities, truth)
    raise UsageError(f"on this data the model cannot meet these goals together: {', '.join(map(goal_text, goals))}")


def goal_text(goal: Goal) -> str:
    return f"{goal.measure} {100 * goal.least:g}% for {goal.label}"


def _reached(card: Card, goal: Goal, probabilities: Doubles, truth: Marks) -> float:
    index = card.labels.index(goal.label)
    given, own = said(card, probabilities)[:, index], truth[:, index]
    return int((given & own).sum()) / max(1, int((own if goal.measure == "recall" else given).sum()))


def _meeting(card: Card, goal: Goal, probabilities: Doubles, truth: Marks) -> Card:
    assert card.rule
    index = card.labels.index(goal.label)
    if card.thresholds is not None:
        cut = _cut(goal, np.log(probabilities[:, index] + _TINY), truth[:, index], np.log(card.thresholds[index]))
        return card.model_copy(update={"thresholds": _replaced(card.thresholds, index, min(1, np.exp(cut)))})
    assert card.rule.weights
    logarithms = np.log(merits(card, probabilities) + _TINY)
    leads = logarithms[:, index] - np.delete(logarithms, index, axis=1).max(axis=1)
    weight = card.rule.weights[index] * np.exp(np.clip(-_cut(goal, leads, truth[:, index], 0), -200, 200))
    weights = _replaced(card.rule.weights, index, np.clip(weight, 1e-200, 1e200))
    return card.model_copy(update={"rule": card.rule.model_copy(update={"weights": weights})})


def _cut(goal: Goal, leads: Doubles, own: Marks, now: float) -> float:
    """Inputs that lead by more get the label. It lies halfway between two inputs, to leave new ones some room."""
    order = np.argsort(-leads, kind="stable")
    falling, hits = leads[order], np.cumsum(own[order])
    cuts = (falling + np.append(falling[1:], falling[-1] - 2 * _BEYOND_THE_LAST)) / 2
    reached = hits / (own.sum() if goal.measure == "recall" else np.arange(1, len(hits) + 1))
    are_between = cuts < falling  # not amid equal ones
    good = np.flatnonzero((reached >= goal.least) & are_between)
    if not len(good):
        best = reached[are_between].max()
        raise UsageError(f"on this data the model cannot reach {goal_text(goal)}: the best is {best:.1%}")
    return float(cuts[good[np.abs(cuts[good] - now).argmin()]])


def _replaced(values: list[float], index: int, value: float) -> list[float]:
    return [*values[:index], float(value), *values[index + 1 :]]
