"""Loss functions. Every network ends in raw scores; the loss decides what they learn to mean."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from cnnserve_training.recipe import Training


def losses(scores: Tensor, targets: Tensor, training: Training) -> Tensor:
    """One loss for each example."""
    if training.loss == "cross_entropy":
        return functional.cross_entropy(scores, targets, label_smoothing=training.label_smoothing, reduction="none")
    if training.loss == "hinge":
        return functional.multi_margin_loss(scores, targets, reduction="none") * scores.shape[1]
    wanted = functional.one_hot(targets, scores.shape[1]).to(scores.dtype)
    if training.loss == "logistic":
        return functional.binary_cross_entropy_with_logits(scores, wanted, reduction="none").sum(1)
    return (scores.sigmoid() - wanted).square().sum(1) / 2


def class_weights(targets: NDArray[np.int64], balance: float, classes: int = 0) -> Tensor:
    """1 for all at a balance of 0; at 1, every class counts alike however rare it is."""
    weights = np.bincount(targets, minlength=classes).clip(min=1) ** -float(balance)
    return torch.tensor(weights / weights[targets].mean(), dtype=torch.float32)
