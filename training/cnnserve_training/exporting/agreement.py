"""Whether an int8 model has been shown to be as good as its float32 one.

A changed answer costs the probability that float32 gave its own answer, less what it gave to int8's. The mean cost is
the accuracy that int8 is expected to lose. That needs no labels, and a close call counts for little.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from cnnserve.arrays import Doubles, Integers, Marks
from cnnserve.card import SignalInput
from cnnserve.classifier import Classifier
from cnnserve_training.data.examples import Examples
from cnnserve_training.data.split import Split
from cnnserve_training.exporting.trial_rows import TrialRows, trials_of
from cnnserve_training.measurement import measure

_MOST_COST, _MOST_CHANGED = 0.01, 0.1
_MOST_COST_IN_PART, _LEAST_ROWS_IN_PART = 0.02, 8  # a part is a class or a group
_MOST_LOSS = 0.005
_SURE, _SURE_AMONG_MANY = 1.64, 2.5  # standard errors
_LEAST_TRIALS, _MOST_TRIALS, _VALUES_IN_TRIALS = 600, 4000, 10**8  # large inputs are slow, so they get fewer
_MOST_COPIES = 8  # more copies of a row tell little more
_QUIET = 0.1


@dataclass(frozen=True)
class Verdict:
    as_good: bool
    finding: str


@dataclass(frozen=True)
class _Comparison:
    """One entry for each trial."""

    rows: Integers  # copies of one row share a number, since they are not independent evidence
    labels: Marks
    groups: Integers
    costs: Doubles
    changed: Marks
    lost: Integers  # 1 where only float32 is right, and -1 where only int8 is


def judge(original: Classifier, twin: Classifier, examples: Split, labelled: bool) -> Verdict:
    """Only agreement can speak for the twin. Labels can only speak against it."""
    spec = original.card.input
    worth_trying = _MOST_COPIES * (len(examples.train) + len(examples.validation))
    affordable = _VALUES_IN_TRIALS // math.prod(spec.shape)
    count = max(_LEAST_TRIALS, min(worth_trying, affordable, _MOST_TRIALS)) // 2
    of_validation = trials_of(examples.validation, count, learned=False)
    trials = [of_validation, trials_of(examples.train, count, learned=labelled)]
    if examples.is_cross_validated:  # the same rows, which must not count twice
        trials = [trials_of(examples.train, 2 * count, learned=True)]
    usual = _compare(original, twin, trials, labelled)

    def doubts() -> Iterator[str]:
        yield from _disagreements(usual, original.labels)
        if labelled:
            yield from _loss(usual.lost, usual.rows, "training and validation data")
        if isinstance(spec, SignalInput) and not spec.standardise_each_window:
            quiet = _compare(original, twin, trials, labelled, _QUIET)
            yield from (f"at a tenth of the level {each}" for each in _disagreements(quiet, original.labels))
        if labelled:
            yield from _loss_by_input(original, twin, examples.validation, "the validation part")
        if labelled and examples.test:
            yield from _loss_by_input(original, twin, examples.test, "the test part")

    if doubt := next(doubts(), None):
        return Verdict(False, doubt)
    return Verdict(True, _changes(usual))


def _compare(
    original: Classifier, twin: Classifier, all_trials: list[TrialRows], labelled: bool, level: float = 1
) -> _Comparison:
    columns, first_row = [], 0
    for trials in all_trials:
        outcomes = [_answers_and_costs(original, twin, batch) for batch in trials.batches(level)]
        before, after, costs = (np.concatenate(each) for each in zip(*outcomes, strict=True))
        examples = trials.examples
        truth = examples.marks(before.shape[1], examples.targets[trials.chosen]) if labelled else before
        lost = (before == truth).all(axis=1).astype(np.int64) - (after == truth).all(axis=1)
        groups = first_row + np.unique(trials.examples.groups[trials.chosen], return_inverse=True)[1]
        columns.append((first_row + trials.chosen, truth, groups, costs, (before != after).any(axis=1), lost))
        first_row += len(trials.examples)
    return _Comparison(*(np.concatenate(each) for each in zip(*columns, strict=True)))


def _answers_and_costs(original: Classifier, twin: Classifier, batch: Doubles) -> tuple[Marks, Marks, Doubles]:
    verdicts = original.run(batch).by_row()
    before, after = verdicts.said(), twin.run(batch).by_row().said()
    probabilities = verdicts.probabilities
    if original.card.multi_label:  # a label's yes has its probability, and its no the rest
        return before, after, np.abs(2 * probabilities - 1).sum(axis=1, where=before != after)
    return before, after, probabilities[before] - probabilities[after]


def _disagreements(found: _Comparison, labels: list[str]) -> Iterator[str]:
    """The whole must be surely within its limit. A part has less evidence, and must not be surely past its own."""
    if found.changed.mean() > _MOST_CHANGED:
        yield _changes(found)
    if (bound := found.costs.mean() + _SURE * _standard_error(found.costs, found.rows)) > _MOST_COST:
        yield f"{_changes(found)}, and may cost {100 * bound:.2f}"
    for index in np.flatnonzero(found.labels.any(axis=0)):
        yield from _cost_in_part(found, found.labels[:, index], f"the class {labels[index]}")
    for group in np.unique(found.groups):
        yield from _cost_in_part(found, found.groups == group, "one group or recording")


def _cost_in_part(found: _Comparison, members: Marks, name: str) -> Iterator[str]:
    costs, rows = found.costs[members], found.rows[members]
    if len(np.unique(rows)) < _LEAST_ROWS_IN_PART:
        return
    if costs.mean() - _SURE_AMONG_MANY * _standard_error(costs, rows) > _MOST_COST_IN_PART:
        yield f"its changed answers should cost {100 * costs.mean():.2f} points in {name}"


def _changes(found: _Comparison) -> str:
    share, points = found.changed.mean(), 100 * found.costs.mean()
    return f"it changes {share:.1%} of {len(found.costs):,} answers, which should cost {points:.2f} points"


def _loss_by_input(original: Classifier, twin: Classifier, examples: Examples, name: str) -> Iterator[str]:
    before, after = measure(original, examples), measure(twin, examples)
    lost = before.right.astype(np.int64) - after.right
    return _loss(lost, np.arange(len(lost)), name)


def _loss(lost: Integers, rows: Integers, name: str) -> Iterator[str]:
    if lost.mean() > max(_MOST_LOSS, _SURE * _standard_error(lost, rows)):
        yield f"it loses {100 * lost.mean():.2f} points on {name}"


def _standard_error(values: Doubles | Integers, rows: Integers) -> float:
    """Of their mean, where those of one row may go together."""
    return float(np.linalg.norm(np.bincount(rows, values - values.mean())) / len(values))
