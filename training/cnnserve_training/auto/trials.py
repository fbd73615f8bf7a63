"""Cheap trials on a sample of the train part. Each answers only for examples that it did not learn from."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import torch
from torch import Tensor

from cnnserve.arrays import Integers
from cnnserve.card import InputSpec
from cnnserve_training.data.dataset import DataOptions, Dataset, Part, targets_of
from cnnserve_training.data.examples import Examples, make_examples
from cnnserve_training.data.split import FOLDS, NothingToHoldOutError, deal_folds
from cnnserve_training.data.turns import in_turns
from cnnserve_training.evidence import Outcome
from cnnserve_training.fitting.blend import logit_scale
from cnnserve_training.fitting.hardware import Hardware
from cnnserve_training.fitting.learner import Learner
from cnnserve_training.fitting.loop import workers_for
from cnnserve_training.fitting.probes import ridge_on
from cnnserve_training.fitting.run import new_network
from cnnserve_training.recipe import Recipe

_MOST_ITEMS, _MOST_ROWS = 600, 1200
_LEAST_ITEMS_OF_A_CLASS = 8
_FOLDS_TRIED = 2


@dataclass(frozen=True)
class Trials:
    dataset: Dataset
    options: DataOptions
    hardware: Hardware

    @property
    def part(self) -> Part:
        return self.dataset.parts["train"]

    @cached_property
    def classes(self) -> int:
        return len(self.dataset.class_names())

    @cached_property
    def are_possible(self) -> bool:
        """Not if each class is one recording, which leaves nothing to hold out."""
        try:
            deal_folds(*self._targets_and_groups, FOLDS, seed=0)
        except NothingToHoldOutError:
            return False
        return True

    def examples(self, spec: InputSpec) -> Examples:
        """The same inputs each time, in which rare classes have more than their share."""
        made = make_examples(spec, self._sample, self.dataset.class_names(), self.options.for_inputs())
        return made.where(np.argsort(in_turns(made.targets, made.groups)) < _MOST_ROWS)

    def of_probe(self, features: Tensor, examples: Examples, changed: tuple[Tensor, ...] = ()) -> list[Outcome]:
        """Of one layer on these features; then of that layer on the features of each `changed` copy of the examples."""
        ridge = ridge_on([features], examples, self.classes, balance=1, seed=0)
        return self._outcomes([ridge.out_of_fold(), *map(ridge.out_of_fold_for, changed)], examples)

    def of_networks(self, recipes: list[Recipe], examples: Examples, steps: int) -> list[Outcome]:
        """Of a short run of each recipe. They all take the input that `examples` were made for."""
        folds = deal_folds(examples.targets, examples.groups, FOLDS, seed=0)
        tried = np.unique(folds[folds >= 0])[:_FOLDS_TRIED].tolist()
        alone, learners = replace(self.hardware, rank=0, processes=1), []
        torch.manual_seed(0)
        for recipe in recipes:
            for fold in tried:
                own, left_out = examples.where(folds != fold), examples.where(folds == fold)
                passes = max(1, round(steps * recipe.training.batch_size / len(own)))
                short = recipe.with_training(epochs=1, passes=passes).model_copy(update={"members": 1})
                learners.append(
                    Learner(new_network(short, self.classes, own, alone), short, own, left_out, alone, 0, fold)
                )
        with workers_for(learners) as workers:
            workers.map(partial(Learner.learn, epoch=0, after_step=workers.stop_if_asked), learners)
            answers = workers.map(Learner.answers, learners)
        in_order = np.argsort(np.concatenate([np.flatnonzero(folds == fold) for fold in tried]))
        scores = torch.cat(answers).view(len(recipes), -1, self.classes)[:, torch.from_numpy(in_order)]
        return [self._outcomes([each], examples.where(np.isin(folds, tried)))[0] for each in scores]

    def _outcomes(self, scores: list[Tensor], examples: Examples) -> list[Outcome]:
        """All on the scale that suits the first."""
        scale = logit_scale(scores[0], examples, balance=1)
        # A few groups say nothing of their own spread, so then the inputs stand in for them.
        units = examples.groups if len(np.unique(examples.groups)) >= _LEAST_ITEMS_OF_A_CLASS else examples.owners
        return [Outcome.of(scale * each, replace(examples, groups=units)) for each in scores]

    @cached_property
    def _targets_and_groups(self) -> tuple[Integers, Integers]:
        part = self.part
        groups = part.group_numbers()
        return targets_of(part, self.dataset.class_names())[0], groups

    @cached_property
    def _sample(self) -> Part:
        part, most = self.part, max(_MOST_ITEMS, _LEAST_ITEMS_OF_A_CLASS * self.classes)
        if len(part.items) <= most:
            return part
        return part.only(np.sort(in_turns(*self._targets_and_groups)[:most]))
