"""Two models on the same labelled inputs."""

from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, Unpack

import numpy as np
from pydantic import Field

from cnnserve.arrays import Integers, Marks
from cnnserve.card import Strict
from cnnserve.errors import UsageError
from cnnserve.terminal import printable, table
from cnnserve_training.api.calls import api_call, as_json_has_it
from cnnserve_training.api.keywords import DataKeywords
from cnnserve_training.api.labelled import ModelGiven, classifier_of, data_for, first_part
from cnnserve_training.data.dataset import DataOptions
from cnnserve_training.data.given import Data
from cnnserve_training.intervals import DOUBT, Interval, paired_interval
from cnnserve_training.notes import note
from cnnserve_training.options import checked, refuse_unknown
from cnnserve_training.side_by_side import ChangedInput, answered_by_each, request_milliseconds

_MOST_SHOWN = 10


class _Gate(Strict):
    require: Literal["not-worse", "better"]
    tolerance: Annotated[float, Field(ge=0, lt=1)]
    class_tolerance: Annotated[float, Field(ge=0, le=1)]


@dataclass(frozen=True)
class Change:
    """In accuracy, or in a class's recall."""

    label: str | None
    count: int
    old: float
    new: float
    change: float
    interval: Interval  # 95%, paired


@dataclass(frozen=True)
class Comparison:
    split: str
    passed: bool
    reasons: list[str]  # why not
    overall: Change
    classes: list[Change] = field(repr=False)
    fixed: list[ChangedInput] = field(repr=False)
    broken: list[ChangedInput] = field(repr=False)
    milliseconds: dict[str, float]  # of one core for a request, from the input to its answer: old and new

    def to_dict(self) -> dict[str, Any]:
        return as_json_has_it(self)

    def __str__(self) -> str:
        worst = sorted(self.classes, key=lambda each: each.change)[: 2 * _MOST_SHOWN]
        rows = [("class", f"{self.split} examples", "old", "new", "change", "95% interval")]
        for each in (*(each for each in self.classes if each in worst), self.overall):
            figures = f"{each.old:.2%}", f"{each.new:.2%}", f"{100 * each.change:+.2f}"
            interval = f"{100 * each.interval[0]:+.1f} to {100 * each.interval[1]:+.1f}"
            rows.append((each.label or "(all)", f"{each.count:,}", *figures, interval))
        lines = []
        for title, inputs in (("fixed", self.fixed), ("broken", self.broken)):
            lines.append(f"{title}: {len(inputs):,}" + (" (--json lists all)" if len(inputs) > _MOST_SHOWN else ""))
            lines += [f"  {each.input} ({each.truth}): was {each.old}, now {each.new}" for each in inputs[:_MOST_SHOWN]]
        lines.append("a request: {old:.3g} ms before, {new:.3g} ms now".format(**self.milliseconds))
        lines.append("passed" if self.passed else f"failed: {'; '.join(self.reasons)}")
        return table(rows) + "\n\n" + "\n".join(map(printable, lines))


def compare(
    old: ModelGiven,
    new: ModelGiven,
    data: Data,
    *,
    require: Literal["not-worse", "better"] = "not-worse",
    tolerance: float = 0,
    class_tolerance: float = 0.05,
    verbose: bool = False,
    **options: Unpack[DataKeywords],
) -> Comparison:
    """On the data's test part, if it has one. The models may differ in their input and their classes.

    It fails if accuracy is surely lower by more than `tolerance`, or a class's recall by more than `class_tolerance`.
    """
    with api_call(verbose):
        refuse_unknown(options, DataOptions)
        gate = checked(_Gate, {"require": require, "tolerance": tolerance, "class_tolerance": class_tolerance})
        reading, models = checked(DataOptions, options), {"old": classifier_of(old), "new": classifier_of(new)}
        before, after = models["old"].card, models["new"].card
        if (before.input.kind, before.multi_label) != (after.input.kind, after.multi_label):
            raise UsageError("the models are for different tasks: their kind of input, or of answer, differs")
        labels = list(dict.fromkeys([*after.labels, *before.labels]))
        if lost := [label for label in before.labels if label not in after.labels]:
            note(f"the new model lacks the classes {', '.join(lost[:20])}")
        split, part = first_part(data_for(after, data, reading), "test", "validation", "train")
        found = answered_by_each(models, labels, part, reading)

        right = {name: found.answered[name] & (said == found.truth).all(axis=1) for name, said in found.said.items()}
        overall = _change(None, right["old"], right["new"], found.groups)
        classes, sure_losses = [], []
        present = np.flatnonzero(found.truth.any(axis=0))
        for index in present:
            own = found.truth[:, index]
            hits = found.said["old"][own, index], found.said["new"][own, index]
            classes.append(_change(labels[index], *hits, found.groups[own]))
            # Among many classes one would often fail by chance, so each is given less doubt.
            if _change(None, *hits, found.groups[own], DOUBT / len(present)).interval[1] < -gate.class_tolerance:
                sure_losses.append(f"the recall of {labels[index]} is lower by {-100 * classes[-1].change:.1f} points")
        reasons = _against(overall, gate) + sure_losses

        def listed(marks: Marks) -> list[ChangedInput]:
            return [found.changed_input(index, labels, part) for index in np.flatnonzero(marks).tolist()]

        fixed, broken = listed(right["new"] & ~right["old"]), listed(right["old"] & ~right["new"])
        return Comparison(
            split, not reasons, reasons, overall, classes, fixed, broken, request_milliseconds(models, part, reading)
        )


def _change(label: str | None, old: Marks, new: Marks, groups: Integers, doubt: float = DOUBT) -> Change:
    changes = new.astype(np.int64) - old
    before, after, change = (round(float(each.mean()), 6) for each in (old, new, changes))
    return Change(label, len(changes), before, after, change, paired_interval(changes, groups, doubt))


def _against(overall: Change, gate: _Gate) -> list[str]:
    if overall.interval[1] < -gate.tolerance:
        return [f"accuracy is lower by {-100 * overall.change:.2f} points"]
    return ["accuracy is not surely higher"] if gate.require == "better" and overall.interval[0] <= 0 else []
