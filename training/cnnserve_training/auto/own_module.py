"""A recipe around a user's own module: what they did not state is taken from the data."""

from typing import Any

from torch import nn

from cnnserve.card import Strict
from cnnserve.errors import UsageError
from cnnserve_training.auto.choice import note_choices
from cnnserve_training.auto.image_survey import survey_images
from cnnserve_training.auto.schedule import batching_for
from cnnserve_training.auto.signal_survey import survey_signals
from cnnserve_training.auto.steering import Steering, steered
from cnnserve_training.data.dataset import DataOptions, Dataset, Part
from cnnserve_training.importing.preprocessing import Preprocessing, input_spec
from cnnserve_training.importing.torch_modules import OwnModule, Shape
from cnnserve_training.options import refuse_given
from cnnserve_training.recipe import Recipe, parse_recipe

_EPOCHS, _LEARNING_RATE, _WEIGHT_DECAY = 20, 1e-3, 0.01
_NEVER_REDUCED = 2**20  # as a least side


class ModuleAugment(Strict):
    """The recipe checks the values."""

    augment: dict[str, Any] | None = None


def recipe_for_module(
    module: nn.Module,
    dataset: Dataset,
    options: DataOptions,
    stated: Preprocessing,
    steering: Steering,
    augment: dict[str, Any] | None,
) -> tuple[Recipe, OwnModule]:
    """With it comes the copy of the module that is to be trained."""
    part = dataset.parts["train"]
    if part.beats:
        raise UsageError("ECG records with beat annotations need a recipe, such as `ecg`, and not a module")
    if (stated.mean is None) != (stated.std is None):
        raise UsageError("give both `mean` and `std`, or neither to take them from the data")
    refuse_given("a module's window is the `size` that it takes", window=steering.window)
    network = OwnModule(module, stated)
    if dataset.kind == "image":
        shape, measured = _image_input(network, part, stated)
    else:
        shape, measured = _signal_input(network, part, stated, options)
    network.get_ready_to_learn(shape, len(dataset.class_names()), dataset.multi_label)
    spec = input_spec(shape, stated.model_copy(update=measured | stated.model_dump(exclude_none=True)))

    training = {"epochs": _EPOCHS, "learning_rate": _LEARNING_RATE, "weight_decay": _WEIGHT_DECAY}
    training |= batching_for(part, len(part.items)) | steering.schedule
    recipe = parse_recipe({"input": spec.model_dump(), "training": training, "augment": augment or {}})
    recipe = steered(recipe, steering, Preprocessing())
    note_choices(recipe, part, network.name)
    return recipe, network


def _image_input(network: OwnModule, part: Part, stated: Preprocessing) -> tuple[Shape, dict[str, Any]]:
    sides = stated.sizes(axes=2)
    survey = survey_images(part, max(sides) if sides else _NEVER_REDUCED)
    if sides is None:
        if len(set(survey.sizes)) > 1:
            raise UsageError("the pictures differ in size: give the `size` that the module takes, like (64, 64)")
        width, height = survey.sizes[0]
        sides = height, width
    likeliest_first = [stated.channels] if stated.channels else sorted((1, 3), key=lambda each: each != survey.channels)
    shape = network.shapes_that_fit([(channels, *sides) for channels in likeliest_first])[0]
    scaling = survey.scaling(shape[0])
    if stated.bgr:
        scaling = {name: values[::-1] for name, values in scaling.items()}
    return shape, {"framing": "stretch", **scaling}


def _signal_input(
    network: OwnModule, part: Part, stated: Preprocessing, options: DataOptions
) -> tuple[Shape, dict[str, Any]]:
    survey = survey_signals(part, options)
    if stated.channels not in (None, survey.channels):
        raise UsageError(f"`channels` is {stated.channels}, but the signals have {survey.channels}")
    length = stated.sizes(axes=1)
    if length is None:
        if survey.lengths.min() != survey.lengths.max():
            raise UsageError("the signals differ in length: give the `size` of the window that the module takes")
        length = (int(survey.lengths[0]),)
    shape = network.shapes_that_fit([(survey.channels, *length)])[0]
    return shape, {"sample_rate": survey.rate, **survey.scaling()}
