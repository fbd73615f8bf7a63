"""Starting from a pretrained backbone."""

import math
from typing import Any

import numpy as np
import torch
from torch import nn

from cnnserve.inputs.kinds import kind_of
from cnnserve_training.data.examples import Examples
from cnnserve_training.fitting.losses import class_weights
from cnnserve_training.notes import ProgressBar
from cnnserve_training.recipe import Recipe

_PROBE_ROWS, _BATCH = 2048, 16
_WEIGHT_PENALTY = 0.01


class FineTuned(nn.Module):
    """A backbone under a new output layer. Its batch norm keeps its statistics, which small batches would spoil."""

    def __init__(self, backbone: Any, classes: int) -> None:
        super().__init__()
        backbone.reset_classifier(0)
        self.backbone, self.head = backbone, nn.Linear(backbone.head_hidden_size, classes)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        scores: torch.Tensor = self.head(self.backbone(images))
        return scores

    def train(self, mode: bool = True) -> "FineTuned":
        super().train(mode)
        self.backbone.eval()
        return self


def fit_head(network: FineTuned, recipe: Recipe, train: Examples, device: torch.device) -> None:
    """Fits the new layer on fixed features first. A random one would send large gradients into the backbone."""
    network.to(device).eval()
    rows = np.random.default_rng(0).permutation(len(train))[:_PROBE_ROWS]
    kind = kind_of(recipe.input)
    with torch.no_grad():
        groups = ProgressBar(np.array_split(rows, math.ceil(len(rows) / _BATCH)), desc="fitting the head", leave=False)
        batches = (torch.from_numpy(kind.normalize(train.rows[group])).to(device) for group in groups)
        features = torch.cat([network.backbone(batch) for batch in batches])
    targets = torch.from_numpy(train.targets[rows]).to(device)
    weights = class_weights(train.targets, recipe.training.balance).to(device)[targets]
    penalty = _WEIGHT_PENALTY * features.var(0).mean()
    optimizer = torch.optim.LBFGS(network.head.parameters(), max_iter=100, line_search_fn="strong_wolfe")

    def loss() -> torch.Tensor:
        optimizer.zero_grad()
        misfit = nn.functional.cross_entropy(network.head(features), targets, reduction="none")
        total = (misfit * weights).mean() + penalty * network.head.weight.square().sum()
        total.backward()  # type: ignore[no-untyped-call]
        return total

    optimizer.step(loss)  # type: ignore[no-untyped-call]
    optimizer.zero_grad()
