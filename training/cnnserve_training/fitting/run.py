"""One run of the loop: on the right hardware, from a new network or a checkpoint."""

from dataclasses import dataclass, replace
from pathlib import Path

import torch
from torch import nn

from cnnserve_training.data.examples import Examples
from cnnserve_training.data.split import Split
from cnnserve_training.fitting.checkpoint import Checkpoint
from cnnserve_training.fitting.digests import format_1_digest, run_digest
from cnnserve_training.fitting.hardware import Hardware, training_hardware
from cnnserve_training.fitting.history import Epoch
from cnnserve_training.fitting.loop import DivergedError, fit
from cnnserve_training.network.builder import build_network, initialise
from cnnserve_training.notes import note
from cnnserve_training.recipe import Recipe


@dataclass(frozen=True)
class Fitted:
    network: nn.Module
    history: list[Epoch]
    is_leader: bool  # of torchrun's processes


def checkpoint_for(
    out: Path, recipe: Recipe, seed: int, split: Split, classes: list[str], module: nn.Module | None
) -> Checkpoint:
    return Checkpoint(
        out.with_suffix(".checkpoint"),
        run_digest(recipe, seed, split, classes, module),
        format_1_digest(recipe, seed, split.train, module),
    )


def run_training(
    recipe: Recipe, classes: int, split: Split, seed: int, checkpoint: Checkpoint, module: nn.Module | None
) -> Fitted:
    """Trains `module`, or else the recipe's network."""
    with training_hardware() as hardware:
        note(f"training on {len(split.train):,} examples, validating on {len(split.validation):,} ({hardware})")
        torch.manual_seed(seed)
        if module is None:
            network = _new_network(recipe, classes, split.train, hardware, resuming=checkpoint.path.exists())
        else:
            network = module
            hardware = replace(hardware, channels_last=False)  # `view`, which many modules use, fails on that layout
        try:
            history = fit(network, recipe, split.train, split.validation, hardware, seed, checkpoint)
        except DivergedError:
            checkpoint.path.unlink(missing_ok=True)  # resuming would only diverge again
            raise
        except KeyboardInterrupt:
            note("stopped: the same command resumes from the last whole epoch")
            raise
    return Fitted(network, history, is_leader=hardware.rank == 0)


def _new_network(recipe: Recipe, classes: int, train: Examples, hardware: Hardware, resuming: bool) -> nn.Module:
    if not recipe.pretrained:
        network = build_network(recipe.layers, recipe.input.shape, classes, recipe.members)
        initialise(network, recipe.training.init)
        return network
    from cnnserve_training.fitting.fine_tuning import FineTuned, fit_head
    from cnnserve_training.importing.timm_models import load_timm

    tuned = FineTuned(load_timm(recipe.pretrained), classes)
    if not resuming:
        fit_head(tuned, recipe, train, hardware.device)
    return tuned
