"""What `train` does with a model to go on from."""

import os

import onnx

from cnnserve.card import Card
from cnnserve.errors import UsageError
from cnnserve_training.api.labelled import classifier_of
from cnnserve_training.api.writing import Writing
from cnnserve_training.continuing.going_on import go_on
from cnnserve_training.data.dataset import DataOptions, Dataset, class_meant_by, in_natural_order
from cnnserve_training.data.split import split_examples
from cnnserve_training.exporting.background import choose_background
from cnnserve_training.exporting.model_file import Model
from cnnserve_training.exporting.publish import Published


def earlier_model(given: str | os.PathLike[str]) -> Model:
    model = classifier_of(given, "float32")
    if model.card.precision != "float32":
        raise UsageError(f"{given} is an int8 file: go on from the float32 file beside it")
    return Model(onnx.load_from_string(model.network.file.content), model.card)


def classes_after(card: Card, dataset: Dataset) -> list[str]:
    """The old ones keep their places."""
    if "train" not in dataset.parts:
        raise UsageError("training needs a train part")
    if dataset.multi_label != card.multi_label:
        raise UsageError("the data has inputs with several labels, but the model gives each input one")
    found = set(dataset.parts["train"].label_counts())
    new = in_natural_order({each for each in found - {*card.labels} if class_meant_by(each, card.labels) is None})
    if len(new) == len(found) > 1 and all(map(str.isdigit, new)) and not any(map(str.isdigit, card.labels)):
        raise UsageError(
            f"the data's classes are numbers, but the model's have names: use those, like {card.labels[0]}"
        )
    return [*card.labels, *new]


def continued(
    old: Model, dataset: Dataset, reading: DataOptions, seed: int, background: str | None, to: Writing
) -> Published:
    card = old.card
    to.replaced.require_input(card.input)
    stated = card.background if background is None else background
    background = choose_background(stated, dataset.class_names(), card.input, card.multi_label)
    return go_on(old, dataset, split_examples(card.input, dataset, reading, seed), seed, background, to.path)
