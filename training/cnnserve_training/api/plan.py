"""What is to be trained, and what its card will say of that."""

from dataclasses import dataclass
from pathlib import Path

import onnx

from cnnserve.card import Card, LayerSummary, Provenance
from cnnserve_training.data.dataset import Dataset
from cnnserve_training.exporting.model_file import as_multi_label, first_card
from cnnserve_training.importing.torch_modules import OwnModule
from cnnserve_training.network.summary import summarise
from cnnserve_training.recipe import Recipe


@dataclass(frozen=True)
class Plan:
    recipe: Recipe
    source: str
    description: str
    layers: list[LayerSummary]
    module: OwnModule | None = None

    def card_of(self, graph: onnx.ModelProto, dataset: Dataset, seed: int) -> Card:
        recorded = self.recipe.model_dump(mode="json", exclude={"description"}, exclude_defaults=True)
        origin = Provenance(source=self.source, dataset=dataset.name, credit=dataset.credit, seed=seed, recipe=recorded)
        card = first_card(graph, self.description, dataset.class_names(), self.recipe.input, origin, self.layers)
        return as_multi_label(card) if dataset.multi_label else card


def plan_of(recipe: Recipe, given: Path, dataset: Dataset) -> Plan:
    on_other_data = given.name != "auto" and recipe.data is not None and not dataset.name.startswith(recipe.data)
    description = recipe.description
    if on_other_data or not description:
        description = f"{given.stem} trained on {dataset.name}."
    return Plan(recipe, given.name, description, summarise(recipe, len(dataset.class_names())))
