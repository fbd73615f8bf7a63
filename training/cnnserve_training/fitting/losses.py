"""Loss functions. Every network ends in raw scores; the loss decides what they learn to mean."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from cnnserve_training.data.examples import Examples
from cnnserve_training.recipe import Training


def losses(scores: Tensor, targets: Tensor, training: Training) -> Tensor:
    """One loss for each example. `targets` has classes, or a row of marks for each example with several labels."""
    if targets.dim() > 1 or training.loss == "cross_entropy":
        return cross_entropy(scores, targets, training.label_smoothing)
    if training.loss == "hinge":
        return functional.multi_margin_loss(scores, targets, reduction="none") * scores.shape[1]
    wanted = functional.one_hot(targets, scores.shape[1]).to(scores.dtype)
    if training.loss == "logistic":
        return functional.binary_cross_entropy_with_logits(scores, wanted, reduction="none").sum(1)
    return (scores.sigmoid() - wanted).square().sum(1) / 2


def cross_entropy(scores: Tensor, targets: Tensor, smoothing: float) -> Tensor:
    if targets.dim() == 1:
        return functional.cross_entropy(scores, targets, label_smoothing=smoothing, reduction="none")
    wanted = targets.to(scores.dtype) * (1 - smoothing) + smoothing / targets.shape[1]
    return functional.binary_cross_entropy_with_logits(scores, wanted, reduction="none").sum(1)


def are_right(scores: Tensor, targets: Tensor) -> Tensor:
    return scores.argmax(1) == targets if targets.dim() == 1 else ((scores > 0) == targets).all(1)


def row_weights(examples: Examples, balance: float) -> Tensor:
    return class_weights(examples.targets, balance)[examples.targets]


def class_weights(targets: NDArray[np.int64], balance: float) -> Tensor:
    """1 for all at a balance of 0; at 1, every class counts alike however rare it is."""
    weights = np.bincount(targets).clip(min=1) ** -float(balance)
    return torch.tensor(weights / weights[targets].mean(), dtype=torch.float32)
