"""One network, the data that it learns from, and an epoch of that learning."""

import math
from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from cnnserve.errors import UsageError
from cnnserve.inputs.kinds import kind_of
from cnnserve_training.data.examples import Examples
from cnnserve_training.fitting.augment import Augmenter
from cnnserve_training.fitting.hardware import Hardware
from cnnserve_training.fitting.losses import losses, row_weights
from cnnserve_training.fitting.optimizers import make_optimizers, set_rates
from cnnserve_training.network.builder import front_end
from cnnserve_training.recipe import Recipe

_LEAST_ROWS_TO_ANSWER = 16


class DivergedError(UsageError):
    code = "diverged"


class Learner:
    def __init__(
        self,
        network: nn.Module,
        recipe: Recipe,
        train: Examples,
        validation: Examples,
        hardware: Hardware,
        seed: int,
        fold: int | None = None,
    ) -> None:
        """`network` is what follows the recipe's front end. With a `fold`, it may learn beside others."""
        self.network = network.to(hardware.device, memory_format=hardware.layout)  # type: ignore[call-overload]
        self.optimizers = make_optimizers(network, recipe.training)
        self.recipe, self.validation, self.hardware = recipe, validation, hardware
        self._train, self._seed, self._fold = train, seed, fold
        self._kind, self._front = (
            kind_of(recipe.input),
            front_end(recipe.layers, recipe.input.shape).to(hardware.device),
        )
        self._in_step = nn.parallel.DistributedDataParallel(network) if hardware.processes > 1 else network
        self._weights = row_weights(train, recipe.training.balance).to(hardware.device)
        self._wanted = torch.tensor(train.wanted, device=hardware.device)
        # Batches differ in size by one at most, so batch norm never meets a last batch of one example.
        batch_size = max(recipe.training.batch_size, 2 * hardware.processes)
        self.steps = max(1, recipe.training.passes * len(train) // batch_size)

    def learn(self, epoch: int, after_step: Callable[[], object]) -> float:
        """Returns the epoch's mean loss."""
        training, hardware = self.recipe.training, self.hardware
        augment = Augmenter(self.recipe, self._generator(epoch))
        small = training.small_size if epoch < int(training.small_share * training.epochs) else None
        loss_sum = torch.zeros((), device=hardware.device)
        self._in_step.train()
        for step, rows in enumerate(np.array_split(self._order(epoch), self.steps)):
            own = rows[hardware.rank :: hardware.processes]
            inputs = self._laid_out(augment(self._inputs(self._train, own)), small)
            with torch.autocast(hardware.device.type, torch.bfloat16, enabled=hardware.bfloat16):
                scores = self._in_step(inputs)
            scored = np.tile(own, len(scores) // len(own))  # an Ensemble answers once for each member
            loss = (losses(scores.float(), self._wanted[scored], training) * self._weights[scored]).mean()
            loss.backward()  # type: ignore[no-untyped-call]
            set_rates(self.optimizers, training, (epoch * self.steps + step + 0.5) / (training.epochs * self.steps))
            for optimizer in self.optimizers:
                optimizer.step()
                optimizer.zero_grad()
            loss_sum += loss.detach()
            if step % 50 == 0:  # reading a value makes a GPU wait, so not on every step
                require_finite(loss_sum.item(), epoch)
            after_step()
        return loss_sum.item() / self.steps

    @torch.no_grad()
    def answers(self) -> Tensor:
        """Its scores for the validation data, which must not be empty."""
        self.network.eval()
        count = len(self.validation)
        batches = math.ceil(count / max(self.recipe.training.batch_size, _LEAST_ROWS_TO_ANSWER))
        inputs = (self._inputs(self.validation, rows) for rows in np.array_split(np.arange(count), batches))
        return torch.cat([self.network(self._laid_out(each)).cpu() for each in inputs])

    def _generator(self, epoch: int) -> torch.Generator | None:
        """Seeding each epoch afresh makes a resumed run equal to an unbroken one."""
        seed = hash((self._seed, epoch, self.hardware.rank)) % 2**32
        torch.manual_seed(seed)
        return None if self._fold is None else torch.Generator(self.hardware.device).manual_seed(seed + self._fold)

    def _order(self, epoch: int) -> NDArray[np.int64]:
        training, count = self.recipe.training, len(self._train)
        random = np.random.default_rng([self._seed, epoch, *([] if self._fold is None else [self._fold])])
        if not training.even_draws:
            return np.concatenate([random.permutation(count) for _ in range(training.passes)])
        chances = row_weights(self._train, training.even_draws).double().numpy()
        # Evenly spaced draws, so that each example comes as often as its chance says, to within one.
        draws = (np.arange(training.passes * count) + random.random()) / (training.passes * count)
        return random.permutation(np.searchsorted(np.cumsum(chances)[:-1] / chances.sum(), draws))

    def _inputs(self, examples: Examples, rows: NDArray[np.int64]) -> Tensor:
        normalised = torch.from_numpy(self._kind.normalize(examples.rows[rows]))
        inputs: Tensor = self._front(normalised.to(self.hardware.device))
        return inputs

    def _laid_out(self, inputs: Tensor, small_size: int | None = None) -> Tensor:
        if inputs.dim() != 4:
            return inputs
        inputs = inputs.to(memory_format=self.hardware.layout)
        return functional.interpolate(inputs, small_size, mode="bilinear", antialias=True) if small_size else inputs


def require_finite(loss: float, epoch: int) -> None:
    if not math.isfinite(loss):
        raise DivergedError(f"training diverged in epoch {epoch + 1}: the loss is {loss}. Lower the learning_rate")
