"""Labelled data, opened for a model that exists."""

import os
from pathlib import Path

from cnnserve.card import Card
from cnnserve.classifier import Classifier, load
from cnnserve.errors import UsageError
from cnnserve.inputs.kinds import kind_of
from cnnserve.settings import Precision
from cnnserve_training.data.dataset import DataOptions, Dataset, Part, Role, targets_of
from cnnserve_training.data.examples import Examples, make_examples
from cnnserve_training.data.given import Data, open_data
from cnnserve_training.data.several_labels import with_labels_settled
from cnnserve_training.data.split import refuse_unused_rate
from cnnserve_training.options import option, refuse_given

ModelGiven = str | os.PathLike[str] | Classifier


def classifier_of(model: object, precision: Precision | None = None) -> Classifier:
    if isinstance(model, Classifier):
        refuse_given("a Classifier's precision was chosen when it was loaded", precision=precision)
        return model
    if isinstance(model, str | os.PathLike):
        return load(model, precision=precision or "auto")
    raise UsageError(f"a model is a path, a name, a Classifier or a torch.nn.Module, not a {type(model).__name__}")


def reading_for(card: Card, reading: DataOptions) -> DataOptions:
    if reading.multi_label not in (None, card.multi_label):
        raise UsageError(f"the model gives each input {'several labels' if card.multi_label else 'one label'}")
    return reading.model_copy(update={"multi_label": card.multi_label or reading.multi_label})


def data_for(card: Card, data: Data | None, reading: DataOptions) -> Dataset:
    if data is None:
        raise UsageError(f"say what to measure on with {option('data')}")
    reading = reading_for(card, reading)
    medium = kind_of(card.input).medium
    found = open_data(data, reading, named=card.provenance.dataset, kind=medium)
    if found.kind != medium:
        raise UsageError(f"the model takes {card.input.kind} input, but the data holds {found.kind}s")
    refuse_unused_rate(card.input, reading)
    dataset = with_labels_settled(found, reading.multi_label, known=card.labels)
    if dataset.multi_label and not card.multi_label:
        raise UsageError("the data has inputs with several labels, but the model gives each input one")
    return dataset


def first_part(dataset: Dataset, *preferred: Role) -> tuple[str, Part]:
    """With its name, which is `given` if the data has no parts."""
    role = next(role for role in preferred if role in dataset.parts)
    return role if len(dataset.parts) > 1 else "given", dataset.parts[role]


def examples_for(card: Card, dataset: Dataset, part: Part, reading: DataOptions) -> Examples:
    try:
        targets_of(part, card.labels)
    except UsageError as error:
        raise UsageError(f"{error}; {dataset.advice}" if dataset.advice else str(error)) from error
    return make_examples(card.input, part, card.labels, reading.for_inputs())


def refuse_idle_groups(part: Part, reading: DataOptions) -> None:
    if isinstance(part.items[0], Path):  # in a table of series, groups tell the recordings apart
        refuse_given("groups only shape the split of a training run", group_column=reading.group_column)
