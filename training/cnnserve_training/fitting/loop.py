"""The training loop: epochs of one network, or of an ensemble's members side by side."""

import math
from functools import partial

import torch
from torch import Tensor, nn

from cnnserve.errors import UsageError
from cnnserve_training.fitting.checkpoint import Checkpoint
from cnnserve_training.fitting.history import Epoch
from cnnserve_training.fitting.learner import Learner, require_finite
from cnnserve_training.fitting.losses import are_right, losses
from cnnserve_training.fitting.threads import Workers
from cnnserve_training.network.modules import StochasticPool
from cnnserve_training.notes import ProgressBar, note
from cnnserve_training.options import option


def fit(learners: list[Learner], checkpoint: Checkpoint) -> list[Epoch]:
    """Trains in place, from the checkpoint if there is one, and returns each epoch's figures."""
    training, hardware = learners[0].recipe.training, learners[0].hardware
    whole = learners[0].network if len(learners) == 1 else nn.ModuleList(each.network for each in learners)
    optimizers = [optimizer for learner in learners for optimizer in learner.optimizers]
    history = checkpoint.restore(whole, optimizers)
    if hardware.processes > 1:
        _require_same_epoch(len(history), hardware.device)
    if history:
        note(f"resuming from {checkpoint.path} after epoch {len(history)}")

    steps = sum(learner.steps for learner in learners)
    bar = ProgressBar(total=training.epochs * steps, initial=len(history) * steps, unit="batch")
    with bar, workers_for(learners) as workers:
        after_step = partial(_step_done, bar, workers)
        for epoch in range(len(history), training.epochs):
            mean_losses = workers.map(partial(Learner.learn, epoch=epoch, after_step=after_step), learners)
            history.append(Epoch(sum(mean_losses) / len(learners), *_validate(learners, workers)))
            require_finite(history[-1].loss + history[-1].validation_loss, epoch)
            if hardware.rank == 0:
                checkpoint.save(whole, optimizers, history)
                _report(bar, history, training.epochs)
    return history


def workers_for(learners: list[Learner]) -> Workers:
    """Layers that draw from torch's one generator must take turns, or timing would change the result."""
    layers = list(learners[0].network.modules())
    draws = any(isinstance(each, StochasticPool) or (isinstance(each, nn.Dropout) and each.p) for each in layers)
    hardware = learners[0].hardware
    return Workers(1 if draws or hardware.processes > 1 or hardware.device.type != "cpu" else len(learners))


def held_out_answers(learners: list[Learner], workers: Workers) -> tuple[Tensor, Tensor]:
    """Each learner's scores for its own validation data, one after another, and their true classes."""
    asked = [each for each in learners if len(each.validation)]
    targets = torch.cat([torch.from_numpy(each.validation.wanted) for each in asked])
    return torch.cat(workers.map(Learner.answers, asked)), targets


def _step_done(bar: ProgressBar, workers: Workers) -> None:
    workers.stop_if_asked()
    bar.update()


def _require_same_epoch(epochs_done: int, device: torch.device) -> None:
    done = torch.tensor([epochs_done, -epochs_done], device=device)
    torch.distributed.all_reduce(done, torch.distributed.ReduceOp.MAX)
    if done.sum():
        raise UsageError(
            f"the processes found different checkpoints: put {option('out')} on storage that they all share"
        )


def _validate(learners: list[Learner], workers: Workers) -> tuple[float, float]:
    scores, targets = held_out_answers(learners, workers)
    loss = losses(scores, targets, learners[0].recipe.training).mean()
    return loss.item(), are_right(scores, targets).sum().item() / len(targets)


def _report(bar: ProgressBar, history: list[Epoch], epochs: int) -> None:
    figures = f"loss {history[-1].loss:.4f}, validation accuracy {history[-1].validation_accuracy:.2%}"
    bar.set_postfix_str(figures)
    if bar.disable and len(history) % math.ceil(epochs / 25) == 0:  # a log file gets lines in place of a bar
        note(f"epoch {len(history)}/{epochs}: {figures}")
