"""Puts a whole recipe together, and says what was chosen."""

from collections import Counter

from cnnserve.errors import UsageError
from cnnserve_training.auto.draft import Fields
from cnnserve_training.auto.images import draft_for_backbone, draft_for_images
from cnnserve_training.auto.schedule import batching_for, fitted_to_budget
from cnnserve_training.auto.signals import draft_for_signals
from cnnserve_training.data.dataset import DataOptions, Dataset, Part
from cnnserve_training.network.summary import summarise
from cnnserve_training.notes import note
from cnnserve_training.options import option
from cnnserve_training.recipe import Recipe, load_recipe, parse_recipe


def choose_recipe(dataset: Dataset, options: DataOptions, pretrained: str | None, epochs: int | None) -> Recipe:
    part, classes = dataset.parts["train"], len(dataset.class_names())
    if pretrained and dataset.kind != "image":
        raise UsageError(f"{option('pretrained')} takes images, but the data holds signals")
    if part.beats:
        note("chose the `ecg` recipe, as the data is ECG records with beat annotations")
        return load_recipe("ecg").with_epochs(epochs)

    if pretrained:
        draft = draft_for_backbone(pretrained, part)
    elif dataset.kind == "image":
        draft = draft_for_images(part)
    else:
        draft = draft_for_signals(part, options)
    training = {"epochs": 1} | batching_for(part, draft.rows) | draft.fields["training"]
    recipe = parse_recipe(draft.fields | {"training": training})
    if not pretrained:
        recipe = fitted_to_budget(recipe, draft.rows, classes)
    recipe = recipe.with_epochs(epochs)

    layers = summarise(recipe, classes)
    network = f"{recipe.members} x {len(layers)} layers, {sum(layer.parameters for layer in layers):,} parameters"
    note_choices(recipe, part, pretrained or network)
    return recipe


def note_choices(recipe: Recipe, part: Part, network: str) -> None:
    counts = Counter(part.labels)
    note(f"found {len(counts)} classes: " + ", ".join(f"{label} ({count})" for label, count in counts.most_common(12)))
    note(f"chose the input: {_listed(recipe.input.model_dump())}")
    note(f"chose the network: {network}")
    note(f"chose the schedule: {_listed(recipe.training.model_dump(exclude_defaults=True))}")
    note(f"chose the augmentation: {_listed(recipe.augment.model_dump(exclude_defaults=True)) or 'none'}")


def _listed(fields: Fields) -> str:
    return ", ".join(f"{name} {value}" for name, value in fields.items() if value is not None)
