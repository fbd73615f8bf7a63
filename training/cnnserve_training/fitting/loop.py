"""The training loop."""

import math

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from cnnserve.errors import UsageError
from cnnserve.inputs.kind import InputKind
from cnnserve.inputs.kinds import kind_of
from cnnserve_training.data.examples import Examples
from cnnserve_training.fitting.augment import augment
from cnnserve_training.fitting.checkpoint import Checkpoint
from cnnserve_training.fitting.hardware import Hardware
from cnnserve_training.fitting.history import Epoch
from cnnserve_training.fitting.losses import class_weights, losses
from cnnserve_training.fitting.optimizers import make_optimizers, set_rates
from cnnserve_training.notes import ProgressBar, note
from cnnserve_training.options import option
from cnnserve_training.recipe import Recipe


class DivergedError(UsageError):
    code = "diverged"


def fit(
    network: nn.Module,
    recipe: Recipe,
    train: Examples,
    validation: Examples,
    hardware: Hardware,
    seed: int,
    checkpoint: Checkpoint,
) -> list[Epoch]:
    """Trains in place, from the checkpoint if there is one, and returns each epoch's figures."""
    training, device, leads = recipe.training, hardware.device, hardware.rank == 0
    kind = kind_of(recipe.input)
    network.to(device, memory_format=hardware.layout)  # type: ignore[call-overload]
    optimizers = make_optimizers(network, training)
    history = checkpoint.restore(network, optimizers)
    if hardware.processes > 1:
        history = _agree_on_resume(network, history)
    learner = nn.parallel.DistributedDataParallel(network) if hardware.processes > 1 else network
    weights = class_weights(train.targets, training.balance).to(device)
    # Batches differ in size by one at most, so batch norm never meets a last batch of one example.
    steps = max(1, len(train) // max(training.batch_size, 2 * hardware.processes))
    if history:
        note(f"resuming from {checkpoint.path} after epoch {len(history)}")

    total = training.epochs * steps
    with ProgressBar(total=total, initial=len(history) * steps, unit="batch") as bar:
        for epoch in range(len(history), training.epochs):
            # Seeding each epoch afresh makes a resumed run equal to an unbroken one.
            torch.manual_seed(hash((seed, epoch, hardware.rank)) % 2**32)
            order = np.random.default_rng([seed, epoch]).permutation(len(train))
            small = training.small_size if epoch < int(training.small_share * training.epochs) else None
            loss_sum = torch.zeros((), device=device)
            learner.train()
            for step, rows in enumerate(np.array_split(order, steps)):
                inputs, targets = _batch(kind, train, rows[hardware.rank :: hardware.processes], device)
                inputs = _laid_out(augment(inputs, recipe.augment), hardware, small)
                with torch.autocast(device.type, torch.bfloat16, enabled=hardware.bfloat16):
                    scores = learner(inputs)
                targets = targets.repeat(recipe.members)
                loss = (losses(scores.float(), targets, training) * weights[targets]).mean()
                loss.backward()  # type: ignore[no-untyped-call]
                set_rates(optimizers, training, (epoch * steps + step + 0.5) / total)
                for optimizer in optimizers:
                    optimizer.step()
                    optimizer.zero_grad()
                loss_sum += loss.detach()
                if step % 50 == 0:  # reading a value makes a GPU wait, so not on every step
                    _require_finite(loss_sum.item(), epoch)
                bar.update()

            history.append(Epoch(loss_sum.item() / steps, *_validate(network, recipe, validation, hardware)))
            _require_finite(history[-1].loss + history[-1].validation_loss, epoch)
            if leads:
                checkpoint.save(network, optimizers, history)
                _report(bar, history, training.epochs)
    network.to("cpu", memory_format=torch.contiguous_format).eval()  # type: ignore[call-overload]
    return history


def _agree_on_resume(network: nn.Module, history: list[Epoch]) -> list[Epoch]:
    done = torch.tensor([len(history), -len(history)], device=next(network.parameters()).device)
    torch.distributed.all_reduce(done, torch.distributed.ReduceOp.MAX)
    if done.sum():
        raise UsageError(
            f"the processes found different checkpoints: put {option('out')} on storage that they all share"
        )
    return history


def _batch(kind: InputKind, examples: Examples, rows: NDArray[np.int64], device: torch.device) -> tuple[Tensor, Tensor]:
    inputs = torch.from_numpy(kind.normalize(examples.rows[rows]))
    return inputs.to(device), torch.from_numpy(examples.targets[rows]).to(device)


def _laid_out(inputs: Tensor, hardware: Hardware, small_size: int | None = None) -> Tensor:
    if inputs.dim() != 4:
        return inputs
    inputs = inputs.to(memory_format=hardware.layout)
    return functional.interpolate(inputs, small_size, mode="bilinear", antialias=True) if small_size else inputs


@torch.no_grad()
def _validate(network: nn.Module, recipe: Recipe, examples: Examples, hardware: Hardware) -> tuple[float, float]:
    network.eval()
    kind = kind_of(recipe.input)
    loss = right = 0.0
    for rows in np.array_split(np.arange(len(examples)), math.ceil(len(examples) / recipe.training.batch_size)):
        inputs, targets = _batch(kind, examples, rows, hardware.device)
        scores = network(_laid_out(inputs, hardware))
        loss += losses(scores, targets, recipe.training).sum().item()
        right += (scores.argmax(1) == targets).sum().item()
    return loss / len(examples), right / len(examples)


def _require_finite(loss: float, epoch: int) -> None:
    if not math.isfinite(loss):
        raise DivergedError(f"training diverged in epoch {epoch + 1}: the loss is {loss}. Lower the learning_rate")


def _report(bar: ProgressBar, history: list[Epoch], epochs: int) -> None:
    figures = f"loss {history[-1].loss:.4f}, validation accuracy {history[-1].validation_accuracy:.2%}"
    bar.set_postfix_str(figures)
    if bar.disable and len(history) % math.ceil(epochs / 25) == 0:  # a log file gets lines in place of a bar
        note(f"epoch {len(history)}/{epochs}: {figures}")
