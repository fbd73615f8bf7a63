"""A network's layers with their output shapes, parameters and operations."""

from typing import Any

import torch

from cnnserve.card import LayerSummary
from cnnserve_training.network.builder import Step, build_steps
from cnnserve_training.recipe import Recipe, load_recipe


def summarise(recipe: Recipe, classes: int) -> list[LayerSummary]:
    with torch.device("meta"):  # shapes only: no weights are made
        steps = (
            build_steps(recipe.layers, recipe.input.shape, classes) if recipe.members and not recipe.pretrained else []
        )
    shared, count = int(recipe.spectrogram), recipe.members
    return [_summary(step, 1 if number < shared else count) for number, step in enumerate(steps)]


def _summary(step: Step, count: int) -> LayerSummary:
    return LayerSummary(
        name=step.name + (f" (in each of {count} members)" if count > 1 else ""),
        shape=step.shape,
        parameters=count * step.parameters,
        multiply_adds=count * step.multiply_adds,
    )


def summarise_recipe(name: str) -> dict[str, Any]:
    recipe = load_recipe(name)
    layers = [layer.model_dump() for layer in summarise(recipe, recipe.classes)]
    return recipe.model_dump(mode="json", include={"description", "input", "classes", "training"}) | {"layers": layers}
