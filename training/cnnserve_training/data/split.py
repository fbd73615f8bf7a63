"""Holding out validation data."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from cnnserve.arrays import Integers
from cnnserve.card import InputSpec, SignalInput
from cnnserve.errors import UsageError
from cnnserve.inputs.kinds import kind_of
from cnnserve_training.data.dataset import DataOptions, Dataset
from cnnserve_training.data.examples import Examples, make_examples
from cnnserve_training.notes import note
from cnnserve_training.options import refuse_given
from cnnserve_training.recipe import VALIDATION_SHARE, Recipe

FOLDS = 4


class NothingToHoldOutError(UsageError):
    def __init__(self) -> None:
        super().__init__(
            "no data can be held out for validation: a class needs at least two files, recordings or groups"
        )


@dataclass(frozen=True)
class Split:
    train: Examples
    validation: Examples
    test: Examples | None
    folds: Integers | None = None  # of each train row, where members each leave one out. -1 for a row in none
    is_cross_validated: bool = False  # `validation` is the rows in folds, so only members' own answers for it count


def split_examples(
    spec: InputSpec, dataset: Dataset, options: DataOptions, seed: int, recipe: Recipe | None = None
) -> Split:
    """Validation data comes out of the train part, unless the data set has its own."""
    if dataset.kind != kind_of(spec).medium:
        raise UsageError(
            f"the {'recipe' if recipe else 'model'} takes {spec.kind} input, but the data holds {dataset.kind}s"
        )
    refuse_unused_rate(spec, options)
    if options.asks_for_groups:
        _check_groups_stay_apart(dataset)
    classes, reading = dataset.class_names(), options.for_inputs()
    parts = {role: make_examples(spec, part, classes, reading) for role, part in dataset.parts.items()}
    whole, test = parts["train"], parts.get("test")
    if recipe and recipe.folds:
        folds = deal_folds(whole.targets, whole.groups, recipe.members or FOLDS, seed)
        if "validation" in parts:
            return Split(whole, parts["validation"], test, folds)
        return Split(whole, whole.where(folds >= 0), test, folds, is_cross_validated=True)
    if "validation" in parts:
        return Split(whole, parts["validation"], test)
    held = held_out(whole.targets, whole.groups, recipe.training.validation_share if recipe else VALIDATION_SHARE, seed)
    if not held.any():
        raise NothingToHoldOutError
    return Split(whole.where(~held), whole.where(held), test)


def with_test_as_served(split: Split, spec: InputSpec, dataset: Dataset, options: DataOptions) -> Split:
    """The test part read again under `spec`, which may refuse files that training's own reading took."""
    if "test" not in dataset.parts:
        return split
    test = make_examples(spec, dataset.parts["test"], dataset.class_names(), options.for_inputs())
    return replace(split, test=test)


def refuse_unused_rate(spec: InputSpec, options: DataOptions) -> None:
    if isinstance(spec, SignalInput) and spec.sample_rate is None:
        refuse_given("the model's input has no rate to resample to", sample_rate=options.sample_rate)


def _check_groups_stay_apart(dataset: Dataset) -> None:
    """Parts that the data has of its own are never rearranged."""
    learned = set(dataset.parts["train"].groups or ())
    for role, part in dataset.parts.items():
        if role != "train" and (shared := sorted(learned.intersection(part.groups or ()))):
            problem = f"the train and {role} parts share {len(shared)} of the groups, such as {shared[0]}"
            if role == "validation":
                raise UsageError(f"{problem}: join the two parts, to have them split by group")
            note(f"{problem}, so the test figures do not hold for new groups")


def held_out(targets: NDArray[np.int64], groups: NDArray[np.int64], share: float, seed: int) -> NDArray[np.bool_]:
    """Marks about `share` of each class, in whole groups, and never the last group that holds a class."""
    random = np.random.default_rng(seed)
    held = np.zeros(groups.max() + 1, bool)
    groups_by_class = [np.unique(groups[targets == target]) for target in np.unique(targets)]
    for own in sorted(groups_by_class, key=len):  # rare classes choose first
        wanted = min(max(1, round(share * len(own))), len(own) - 1)
        still_wanted = max(0, wanted - int(held[own].sum()))
        candidates = random.permutation(own[~held[own]])
        held[candidates[:still_wanted]] = True
    for own in groups_by_class:
        if held[own].all():
            held[own[0]] = False
    return held[groups]


def deal_folds(targets: Integers, groups: Integers, count: int, seed: int) -> Integers:
    """Whole groups, dealt out class by class. A group that its class cannot do without is in no fold: -1."""
    groups = np.unique(groups, return_inverse=True)[1]
    random, dealt = np.random.default_rng(seed), 0
    folds = np.full(groups.max() + 1, -1)
    groups_by_class = sorted((np.unique(groups[targets == target]) for target in np.unique(targets)), key=len)
    for own in groups_by_class:
        waiting = random.permutation(own[folds[own] < 0])
        folds[waiting] = (dealt + np.arange(len(waiting))) % count
        dealt += len(waiting)
    for own in groups_by_class:
        if len(np.unique(folds[own])) == 1:
            folds[own[0]] = -1
    if (folds < 0).all():
        raise NothingToHoldOutError
    by_example: Integers = folds[groups]
    return by_example
