"""How to batch and weight the data, and how long to train."""

import math

import numpy as np

from cnnserve_training.auto.draft import Fields
from cnnserve_training.auto.steering import Steering, with_muon_in_step
from cnnserve_training.auto.trials import Trials
from cnnserve_training.data.dataset import Part
from cnnserve_training.data.split import FOLDS
from cnnserve_training.network.summary import summarise
from cnnserve_training.recipe import Recipe, parse_recipe

MOST_ROWS_IN_FOLDS = 8000  # beyond this, a tenth is ample validation data and no loss

# In multiply-adds of forward passes, and not in seconds, so that a run is the same on a busy machine.
_BUDGET, _BUDGET_FOR_CLIPS = 8e11, 2e12
_ROW_OVERHEAD = 1.5e6  # what a row costs however small the network is
_LEAST_PASSES, _MOST_PASSES, _MOST_EPOCHS = 8, 600, 25
_MOST_STEPS_OF_A_MEMBER, _MOST_STEPS_ALONE = 1500, 5000
_LEAST_PASSES_OF_A_MEMBER = 12


def batching_for(part: Part, rows: int, least: int = 16) -> Fields:
    power_of_two = 2 ** round(math.log2(math.sqrt(rows)))
    return {"batch_size": int(np.clip(power_of_two, least, 128)), "balance": 0.3 if is_lopsided(part) else 0}


def is_lopsided(part: Part) -> bool:
    counts = part.label_counts().values()
    return max(counts) > 3 * min(counts)


def scheduled(fields: Fields, rows: int, trials: Trials, steering: Steering) -> Recipe:
    """A network from scratch, for about `rows` pictures or windows. Few get an ensemble, whose members use them all."""
    draft = parse_recipe(fields)
    layers = summarise(draft, trials.classes)
    learning = sum(layer.multiply_adds for layer in layers[draft.spectrogram :])
    row_cost = learning + _ROW_OVERHEAD + (layers[0].multiply_adds / 4 if draft.spectrogram else 0)
    budget = _BUDGET_FOR_CLIPS if getattr(draft.input, "find_sound", False) else _BUDGET
    affordable = budget / row_cost / rows  # passes
    in_folds = trials.are_possible and rows <= MOST_ROWS_IN_FOLDS
    in_folds &= affordable / (FOLDS - 1) >= _LEAST_PASSES_OF_A_MEMBER or draft.input.kind == "signal"

    training = draft.training.model_dump() | batching_for(trials.part, rows, least=16 if steering.epochs else 32)
    training = with_muon_in_step(training | steering.schedule, draft)
    if not steering.epochs:
        steps_a_pass = rows / training["batch_size"]
        if in_folds:
            passes = min(affordable / (FOLDS - 1), _MOST_STEPS_OF_A_MEMBER / steps_a_pass * FOLDS / (FOLDS - 1))
        else:
            passes = min(affordable, _MOST_STEPS_ALONE / steps_a_pass)
        passes = float(np.clip(passes, _LEAST_PASSES, _MOST_PASSES))
        training["passes"] = math.ceil(passes / _MOST_EPOCHS)  # each epoch ends in a check and a checkpoint
        training["epochs"] = round(passes / training["passes"])
    ensemble = {"members": FOLDS, "folds": True} if in_folds else {}
    return parse_recipe(fields | ensemble | {"training": training})
