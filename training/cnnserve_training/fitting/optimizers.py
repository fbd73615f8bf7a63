"""Optimisers and their learning-rate schedules."""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor, nn

from cnnserve_training.recipe import Training

_WARM_UP_SHARE = 0.15


class Muon(torch.optim.Optimizer):
    """Momentum whose update is orthogonalised, which needs far fewer epochs than SGD or AdamW.

    torch's own Muon takes no convolution weights, and works in bfloat16, which is slow on most CPUs.
    """

    def __init__(self, weights: Iterable[Tensor], rate: float, momentum: float, weight_decay: float) -> None:
        super().__init__(weights, {"lr": rate, "momentum": momentum, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            for weight in group["params"]:
                if not self.state[weight]:
                    self.state[weight]["velocity"] = torch.zeros_like(weight)
                velocity = self.state[weight]["velocity"].mul_(group["momentum"]).add_(weight.grad)
                update = _orthogonalised(weight.grad.add(velocity, alpha=group["momentum"]).flatten(1))
                weight.mul_(1 - group["lr"] * group["weight_decay"]).sub_(update.view(weight.shape), alpha=group["lr"])


def _orthogonalised(matrix: Tensor) -> Tensor:
    """Pushes every singular value towards 1 by Newton-Schulz steps (coefficients: Jordan et al., 2024)."""
    tall = matrix.shape[0] > matrix.shape[1]
    x: Tensor = (matrix.T if tall else matrix) / (matrix.norm() + 1e-7)
    for _ in range(3):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x.T.contiguous() if tall else x


def make_optimizers(network: nn.Module, training: Training) -> list[torch.optim.Optimizer]:
    learned = [each for each in network.parameters() if each.requires_grad]
    weights, others = [each for each in learned if each.dim() > 1], [each for each in learned if each.dim() <= 1]
    optimizers: list[torch.optim.Optimizer] = []
    depth = len(weights) // len(getattr(network, "members", [network]))
    if training.optimizer == "muon" and depth > 1:  # output layers stay with AdamW
        hidden = [each for number, each in enumerate(weights, start=1) if number % depth]
        optimizers.append(Muon(hidden, training.muon_rate, training.momentum, training.weight_decay))
        weights = weights[depth - 1 :: depth]
    groups = [{"params": weights, "weight_decay": training.weight_decay}, {"params": others, "weight_decay": 0.0}]
    if training.optimizer == "sgd":
        optimizers.append(torch.optim.SGD(groups, training.learning_rate, training.momentum))
    else:
        optimizers.append(torch.optim.AdamW(groups, training.learning_rate, (training.momentum, 0.99), fused=True))
    for optimizer in optimizers:
        for group in optimizer.param_groups:
            group["peak_rate"] = group["lr"]
    return optimizers


def set_rates(optimizers: list[torch.optim.Optimizer], training: Training, progress: float) -> None:
    """One cycle rises in a straight line, then falls in one to zero. `progress` runs from 0 to 1."""
    factor = min(progress / _WARM_UP_SHARE, (1 - progress) / (1 - _WARM_UP_SHARE))
    for optimizer in optimizers:
        for group in optimizer.param_groups:
            group["lr"] = group["peak_rate"] * (factor if training.schedule == "one_cycle" else 1)


def minimise(cost: Callable[[], Tensor], parameters: Iterable[Tensor], steps: int) -> None:
    """In place, for a small smooth problem that is in memory whole."""
    optimizer = torch.optim.LBFGS(parameters, max_iter=steps, line_search_fn="strong_wolfe")

    def with_gradients() -> Tensor:
        optimizer.zero_grad()
        total = cost()
        total.backward()  # type: ignore[no-untyped-call]
        return total

    optimizer.step(with_gradients)  # type: ignore[no-untyped-call]
    optimizer.zero_grad()
