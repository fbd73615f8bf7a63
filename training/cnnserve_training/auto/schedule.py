"""How to batch and weight the data, and how long to train."""

import math
from collections import Counter

import numpy as np

from cnnserve_training.auto.draft import Fields
from cnnserve_training.data.dataset import Part
from cnnserve_training.network.summary import summarise
from cnnserve_training.recipe import Recipe

_BUDGET = 6e11  # multiply-adds of forward passes: a minute or two on two cores
_ROW_OVERHEAD = 1e6  # what a row costs however small the network is, in the same unit
_LEAST_EPOCHS, _MOST_EPOCHS, _MOST_STEPS, _MOST_MEMBERS = 8, 200, 2500, 4


def batching_for(part: Part, rows: int) -> Fields:
    counts = Counter(part.labels).values()
    lopsided = max(counts) > 3 * min(counts)
    power_of_two = 2 ** round(math.log2(math.sqrt(rows)))
    return {"batch_size": int(np.clip(power_of_two, 16, 128)), "balance": 0.3 if lopsided else 0}


def fitted_to_budget(recipe: Recipe, rows: int, classes: int) -> Recipe:
    """What a small data set leaves of the budget goes to an ensemble, which steadies the result."""
    row_cost = sum(layer.multiply_adds for layer in summarise(recipe, classes)) + _ROW_OVERHEAD
    steps_an_epoch = max(1, rows // recipe.training.batch_size)
    affordable = min(_BUDGET / row_cost / rows, _MOST_STEPS / steps_an_epoch, _MOST_EPOCHS)
    epochs = max(_LEAST_EPOCHS, round(affordable))
    members = int(np.clip(_BUDGET / (row_cost * rows * epochs), 1, _MOST_MEMBERS))
    return recipe.with_epochs(epochs).model_copy(update={"members": members})
