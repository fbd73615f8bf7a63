"""Auditing a data set."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np

from cnnserve.answers.scores import DIGITS
from cnnserve.arrays import Integers
from cnnserve.classifier import Classifier
from cnnserve.errors import UsageError
from cnnserve.terminal import printable
from cnnserve_training.api.calls import api_call, as_json_has_it
from cnnserve_training.api.keywords import DataKeywords
from cnnserve_training.api.labelled import ModelGiven, classifier_of, data_for, examples_for
from cnnserve_training.auditing.copies import Copies, find_copies
from cnnserve_training.data.dataset import DataOptions, Dataset, labels_in
from cnnserve_training.data.given import Data, open_data
from cnnserve_training.data.several_labels import with_labels_settled
from cnnserve_training.measurement import measure
from cnnserve_training.notes import LeftOut
from cnnserve_training.options import checked, refuse_unknown

_MOST_SHOWN, _MOST_NAMES = 10, 6


@dataclass(frozen=True)
class Listed:
    input: str
    part: str
    label: str


@dataclass(frozen=True)
class Suspect(Listed):
    predicted: str
    probability: float  # that the model gives to `label`


@dataclass(frozen=True, repr=False)
class Audit:
    """Each finding about copies is a list of the inputs that are alike."""

    count: int
    exact_copies: list[list[Listed]]
    near_copies: list[list[Listed]]
    across_parts: list[list[Listed]]
    conflicting_labels: list[list[Listed]]
    unreadable: list[LeftOut]
    suspects: list[Suspect] | None  # the likeliest wrong labels first. None without a model

    def to_dict(self) -> dict[str, Any]:
        return as_json_has_it(self)

    def __str__(self) -> str:
        sections = {
            "sets of exact copies": list(map(_names, self.exact_copies)),
            "sets of near copies": list(map(_names, self.near_copies)),
            "sets of copies in more than one part": list(map(_names, self.across_parts)),
            "sets of copies under more than one label": list(map(_names, self.conflicting_labels)),
            "unreadable": list(map(str, self.unreadable)),
        }
        if self.suspects is not None:
            sections["labels that the model doubts"] = [
                f"{each.input}: labelled {each.label} ({each.probability:.1%}), but seems {each.predicted}"
                for each in self.suspects
            ]
        lines = [f"inputs: {self.count:,}"]
        for title, found in sections.items():
            lines.append(f"{title}: {len(found):,}" + (" (--json lists all)" if len(found) > _MOST_SHOWN else ""))
            lines += [f"  {each}" for each in found[:_MOST_SHOWN]]
        return "\n".join(map(printable, lines))


def check(
    data: Data, model: ModelGiven | None = None, *, verbose: bool = False, **options: Unpack[DataKeywords]
) -> Audit:
    """Finds copies in all the data's parts and, given a model, the labels that are likeliest to be wrong."""
    with api_call(verbose):
        refuse_unknown(options, DataOptions)
        reading, classifier = checked(DataOptions, options), None if model is None else classifier_of(model)
        if classifier:
            dataset = data_for(classifier.card, data, reading)
        else:
            dataset = with_labels_settled(open_data(data, reading, named=None, kind=None), reading.multi_label)
        if any(part.beats for part in dataset.parts.values()):
            raise UsageError("ECG records have a label for each beat: `evaluate` lists a model's mistakes on them")
        copies = find_copies(dataset, reading)
        alike = _sets(copies.near)
        return Audit(
            count=len(copies.near),
            exact_copies=_listed(copies, _sets(copies.exact)),
            near_copies=_listed(copies, [own for own in alike if len(set(copies.exact[own])) > 1]),
            across_parts=_listed(copies, [own for own in alike if len(set(copies.roles[own])) > 1]),
            conflicting_labels=_listed(copies, [own for own in alike if len(set(copies.labels[own])) > 1]),
            unreadable=[LeftOut(copies.name_of(item), reason) for item, reason in copies.problems.items()],
            suspects=_suspects(classifier, dataset, copies, reading) if classifier else None,
        )


def _sets(numbers: Integers) -> list[list[int]]:
    """Of the items that share a number."""
    items = defaultdict(list)
    for item in np.flatnonzero(np.bincount(numbers)[numbers] > 1).tolist():
        items[numbers[item]].append(item)
    return list(items.values())


def _listed(copies: Copies, sets: list[list[int]]) -> list[list[Listed]]:
    return [[Listed(*_described(copies, item)) for item in own] for own in sets]


def _described(copies: Copies, item: int) -> tuple[str, str, str]:
    return copies.name_of(item), str(copies.roles[item]), ";".join(labels_in(copies.labels[item]))


def _names(alike: list[Listed]) -> str:
    more = f" and {len(alike) - _MOST_NAMES} more" if len(alike) > _MOST_NAMES else ""
    return ", ".join(f"{each.input} ({each.label})" for each in alike[:_MOST_NAMES]) + more


def _suspects(classifier: Classifier, dataset: Dataset, copies: Copies, reading: DataOptions) -> list[Suspect]:
    """Those that the model answers otherwise, by how little it believes in the label."""
    suspects = []
    for role, part in dataset.parts.items():
        found, items = measure(classifier, examples_for(classifier.card, dataset, part, reading)), copies.of(role)
        probabilities = found.verdicts.probabilities
        others = 1 - probabilities if classifier.card.multi_label else 1
        beliefs = np.where(found.truth, probabilities, others).min(axis=1)
        for row in np.flatnonzero(~found.right).tolist():
            described = _described(copies, int(items[found.origins[row]]))
            suspect = Suspect(*described, found.text_of(found.said[row]), round(float(beliefs[row]), DIGITS))
            suspects.append((beliefs[row], suspect))
    return [suspect for _, suspect in sorted(suspects, key=lambda each: each[0])]
