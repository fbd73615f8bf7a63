"""One run of the loop: on the right hardware, from a new network or a checkpoint."""

import hashlib
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from torch import nn

from cnnserve_training.data.examples import Examples
from cnnserve_training.data.split import Split
from cnnserve_training.fitting.checkpoint import Checkpoint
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


def checkpoint_for(out: Path, recipe: Recipe, seed: int, train: Examples, module: nn.Module | None) -> Checkpoint:
    # Without defaults, so that a later release's new options leave old checkpoints valid.
    digest = hashlib.sha256(f"{recipe.model_dump_json(exclude={'description'}, exclude_defaults=True)} {seed}".encode())
    digest.update(train.targets.tobytes())
    digest.update(np.ascontiguousarray(train.rows[:: 1 + len(train) // 64]).tobytes())
    if module is not None:  # by its form alone: a script that starts again draws other first weights
        layers = [type(each).__name__ for each in module.modules()]
        weights = [(name, tuple(each.shape), each.requires_grad) for name, each in module.named_parameters()]
        digest.update(repr((layers, weights)).encode())
    return Checkpoint(out.with_suffix(".checkpoint"), digest.hexdigest()[:16])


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
