"""Puts a whole recipe together, and says what was chosen."""

from cnnserve.errors import UsageError
from cnnserve_training.auto.draft import Fields
from cnnserve_training.auto.images import recipe_for_images
from cnnserve_training.auto.signals import recipe_for_signals
from cnnserve_training.auto.steering import Steering, refuse_for_other_inputs, steered
from cnnserve_training.auto.trials import Trials
from cnnserve_training.data.dataset import Part
from cnnserve_training.importing.preprocessing import Preprocessing
from cnnserve_training.network.summary import summarise
from cnnserve_training.notes import note
from cnnserve_training.options import option
from cnnserve_training.recipe import Recipe, load_recipe


def choose_recipe(trials: Trials, pretrained: str | None, steering: Steering, stated: Preprocessing) -> Recipe:
    kind = trials.dataset.kind
    if pretrained and kind != "image":
        raise UsageError(f"{option('pretrained')} takes images, but the data holds signals")
    if trials.part.beats:
        note("chose the `ecg` recipe, as the data is ECG records with beat annotations")
        return steered(load_recipe("ecg"), steering, stated)

    refuse_for_other_inputs(kind, steering, stated)
    if pretrained:
        from cnnserve_training.auto.backbones import recipe_for_backbone  # timm is an extra

        recipe = recipe_for_backbone(pretrained, trials, steering, stated)
    elif kind == "image":
        recipe = recipe_for_images(trials, steering, stated)
    else:
        recipe = recipe_for_signals(trials, steering)
    note_choices(recipe, trials.part, _network_of(recipe, trials.classes))
    return recipe


def _network_of(recipe: Recipe, classes: int) -> str:
    if recipe.pretrained:
        return f"{recipe.pretrained}, {'fine-tuned' if recipe.members else 'as it is, under a new last layer'}"
    layers = summarise(recipe, classes)
    probes = f", and probes on {', '.join(recipe.probes)}" if recipe.probes else ""
    return f"{recipe.members} x {len(layers)} layers, {sum(layer.parameters for layer in layers):,} parameters{probes}"


def note_choices(recipe: Recipe, part: Part, network: str) -> None:
    counts = part.label_counts()
    note(f"found {len(counts)} classes: " + ", ".join(f"{label} ({count})" for label, count in counts.most_common(12)))
    note(f"chose the input: {_listed(recipe.input.model_dump())}")
    note(f"chose the network: {network}")
    if recipe.members:
        note(f"chose the schedule: {_listed(recipe.training.model_dump(exclude_defaults=True))}")
    note(f"chose the augmentation: {_listed(recipe.augment.model_dump(exclude_defaults=True)) or 'none'}")


def _listed(fields: Fields) -> str:
    return ", ".join(f"{name} {value}" for name, value in fields.items() if value is not None and value is not False)
