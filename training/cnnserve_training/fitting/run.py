"""One run of a recipe, from new networks or a checkpoint."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from torch import nn

from cnnserve.arrays import Floats
from cnnserve_training.data.examples import Examples
from cnnserve_training.data.split import Split
from cnnserve_training.fitting.blend import Voter, blend
from cnnserve_training.fitting.checkpoint import Checkpoint
from cnnserve_training.fitting.digests import format_1_digest, run_digest
from cnnserve_training.fitting.fine_tuning import new_fine_tuned
from cnnserve_training.fitting.hardware import Hardware
from cnnserve_training.fitting.history import Epoch
from cnnserve_training.fitting.learner import DivergedError, Learner
from cnnserve_training.fitting.loop import fit, held_out_answers, workers_for
from cnnserve_training.fitting.probes import fit_probe
from cnnserve_training.network.builder import build_network, front_end, initialise
from cnnserve_training.network.modules import Ensemble
from cnnserve_training.notes import note
from cnnserve_training.recipe import Recipe

_MEMBERS_PRIOR = 2  # against a probe's 1. Out of fold, one member answers, and together they do better


@dataclass(frozen=True)
class Fitted:
    network: nn.Module
    history: list[Epoch]
    out_of_fold: Floats | None = None  # logits for the train rows that are in folds


def checkpoint_for(
    out: Path, recipe: Recipe, seed: int, split: Split, classes: list[str], module: nn.Module | None
) -> Checkpoint:
    return Checkpoint(
        out.with_suffix(".checkpoint"),
        run_digest(recipe, seed, split, classes, module),
        format_1_digest(recipe, seed, split.train, module),
    )


def run_training(
    recipe: Recipe,
    classes: int,
    split: Split,
    seed: int,
    checkpoint: Checkpoint,
    module: nn.Module | None,
    on: Hardware,
) -> Fitted:
    """Trains `module`, or else the recipe's network."""
    checked_on = "validating on each fold in turn" if recipe.folds else f"validating on {len(split.validation):,}"
    note(f"training on {len(split.train):,} examples, {checked_on} ({on})")
    torch.manual_seed(seed)
    try:
        if split.folds is not None:
            return _run_in_folds(recipe, classes, split, seed, checkpoint, on)
        if module is not None:
            on = replace(on, channels_last=False)  # `view`, which many modules use, fails on that layout
        resuming = checkpoint.path.exists()
        network = new_network(recipe, classes, split.train, on, resuming) if module is None else module
        history = fit([Learner(network, recipe, split.train, split.validation, on, seed)], checkpoint)
        return Fitted(_ready_to_export(network, recipe), history)
    except DivergedError:
        checkpoint.path.unlink(missing_ok=True)  # resuming would only diverge again
        raise
    except KeyboardInterrupt:
        note("stopped: the same command resumes from the last whole epoch")
        raise


def new_network(recipe: Recipe, classes: int, train: Examples, on: Hardware, resuming: bool = False) -> nn.Module:
    """In folds, one member."""
    count = 1 if recipe.folds else recipe.members
    if recipe.pretrained:
        members = [new_fine_tuned(recipe, classes, None if resuming else train, on.device) for _ in range(count)]
        return members[0] if count == 1 else Ensemble(members)
    network = build_network(recipe.layers, recipe.input.shape, classes, count)
    initialise(network, recipe.training.init)
    return network


def _run_in_folds(
    recipe: Recipe, classes: int, split: Split, seed: int, checkpoint: Checkpoint, on: Hardware
) -> Fitted:
    assert split.folds is not None
    train, folds, resuming = split.train, split.folds, checkpoint.path.exists()
    voters, history = [], []
    if recipe.members:
        learners = []
        for fold in range(recipe.members):
            own, left_out = train.where(folds != fold), train.where(folds == fold)
            learners.append(
                Learner(new_network(recipe, classes, own, on, resuming), recipe, own, left_out, on, seed, fold)
            )
        history = fit(learners, checkpoint)
        scores, by_fold = torch.zeros(len(train), classes), np.argsort(folds, kind="stable")[np.sum(folds < 0) :]
        with workers_for(learners) as workers:
            scores[by_fold] = held_out_answers(learners, workers)[0]
        ensemble = _ready_to_export(Ensemble([each.network for each in learners]), recipe)
        voters.append(
            Voter(f"the {recipe.members} networks", ensemble, scores, _MEMBERS_PRIOR, bool(recipe.pretrained))
        )
    torch.manual_seed(seed)
    voters += [fit_probe(name, recipe, train, classes, seed, on.device) for name in recipe.probes]
    balance = recipe.training.evenness
    network, out_of_fold = blend(voters, torch.from_numpy(folds >= 0), train.where(folds >= 0), balance)
    return Fitted(network.eval(), history, out_of_fold.numpy())


def _ready_to_export(network: nn.Module, recipe: Recipe) -> nn.Module:
    network.to("cpu", memory_format=torch.contiguous_format).eval()  # type: ignore[call-overload]
    return nn.Sequential(front_end(recipe.layers, recipe.input.shape), network) if recipe.spectrogram else network
