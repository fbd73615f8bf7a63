"""Several models' answers for the same inputs, and what each costs."""

import time
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from cnnserve.arrays import Integers, Marks
from cnnserve.classifier import Classifier
from cnnserve.engine.network import Network
from cnnserve.errors import CnnserveError, UsageError
from cnnserve.inputs.sources import Input
from cnnserve_training.data.dataset import DataOptions, Part, marks_of, targets_of
from cnnserve_training.data.examples import make_examples

_TIMED_INPUTS, _TIMED_SECONDS = 100, 2


@dataclass(frozen=True)
class ChangedInput:
    input: str
    truth: str
    old: str | None  # None if it was refused
    new: str | None


@dataclass(frozen=True)
class SideBySide:
    """One row for each input or heartbeat, and one column for each label that any model has."""

    origins: Integers
    groups: Integers
    truth: Marks
    said: dict[str, Marks]
    answered: dict[str, Marks]

    def changed_input(self, row: int, labels: list[str], part: Part) -> ChangedInput:
        def text(marks: Marks) -> str:
            return ";".join(labels[index] for index in np.flatnonzero(marks[row]))

        old, new = (text(self.said[name]) if self.answered[name][row] else None for name in ("old", "new"))
        return ChangedInput(part.name_of(int(self.origins[row])), text(self.truth), old, new)


def answered_by_each(models: dict[str, Classifier], labels: list[str], part: Part, reading: DataOptions) -> SideBySide:
    specs = {model.card.input for model in models.values()}
    examples = {spec: make_examples(spec, part, labels, reading.for_inputs()) for spec in specs}
    if part.beats:
        if len(specs) > 1:
            raise UsageError("the models find heartbeats in different ways, so their answers cannot be paired")
        [beats] = examples.values()
        origins, truth = beats.origins, beats.marks(len(labels))
    else:
        targets, label_sets = targets_of(part, labels)
        origins = np.arange(len(targets))
        truth = marks_of(targets if label_sets is None else label_sets[targets], len(labels))

    said, answered = {}, {}
    for name, model in models.items():
        own = examples[model.card.input]
        first_rows = np.unique(own.owners, return_index=True)[1]
        rows = np.arange(len(origins)) if part.beats else own.origins[first_rows]
        said[name], answered[name] = np.zeros_like(truth), np.isin(np.arange(len(origins)), rows)
        columns = np.array([labels.index(label) for label in model.labels])
        said[name][np.ix_(rows, columns)] = model.run(own.rows).by_input(first_rows).said()
    groups = part.group_numbers()[origins]
    return SideBySide(origins, groups, truth, said, answered)


def request_milliseconds(models: dict[str, Classifier], part: Part, reading: DataOptions) -> dict[str, float]:
    """The median, on one thread. They take turns, and CPU time is counted, so that other work does not decide."""
    alone = {name: _on_one_thread(model) for name, model in models.items()}
    seconds: dict[str, list[float]] = {name: [] for name in models}
    deadline = time.monotonic() + _TIMED_SECONDS
    for number, index in enumerate(np.linspace(0, len(part.items) - 1, _TIMED_INPUTS).astype(int)):
        given = Input(part.items[index], reading.for_inputs())
        for name, model in alone.items():
            with suppress(CnnserveError):  # a refusal is reported with the answers
                started = time.thread_time()
                prepared = list(model.prepare([given]))
                model.answer(prepared, model.run(prepared[0].rows))[0].result()
                seconds[name].append(time.thread_time() - started)
        if number > 2 and time.monotonic() > deadline:
            break
    return {name: float(f"{1000 * np.median(own or [0]):.3g}") for name, own in seconds.items()}


def _on_one_thread(model: Classifier) -> Classifier:
    network = model.network
    return Classifier(Network(network.file, replace(network.placement, threads=1), network.float32_file))
