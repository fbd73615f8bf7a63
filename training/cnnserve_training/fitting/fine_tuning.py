"""Starting from a pretrained backbone."""

import numpy as np
import torch
from torch import nn

from cnnserve_training.data.examples import Examples
from cnnserve_training.fitting.losses import cross_entropy, row_weights
from cnnserve_training.fitting.optimizers import minimise
from cnnserve_training.fitting.probes import features_of
from cnnserve_training.network.backbone import FineTuned
from cnnserve_training.recipe import Recipe

_PROBE_ROWS = 2048
_WEIGHT_PENALTY = 0.01


def new_fine_tuned(recipe: Recipe, classes: int, train: Examples | None, device: torch.device) -> nn.Module:
    """With `train`, its head is fitted."""
    from cnnserve_training.importing.timm_models import load_timm

    network = FineTuned(load_timm(recipe.pretrained or ""), recipe.pooling, classes)
    if train is not None:
        _fit_head(network, recipe, train, device)
    return network


def _fit_head(network: FineTuned, recipe: Recipe, train: Examples, device: torch.device) -> None:
    """Fits the new layer on fixed features first. A random one would send large gradients into the backbone."""
    network.to(device).eval()
    sample = train.where(np.random.default_rng(0).permutation(len(train)) < _PROBE_ROWS)
    features = features_of(network.features, recipe.input, sample, device).to(device)
    targets = torch.from_numpy(sample.wanted).to(device)
    balance = recipe.training.evenness
    weights = row_weights(sample, balance).to(device)
    penalty = _WEIGHT_PENALTY * features.var(0).mean()

    def cost() -> torch.Tensor:
        misfit = cross_entropy(network.head(features), targets, smoothing=0)
        return (misfit * weights).mean() + penalty * network.head.weight.square().sum()

    minimise(cost, network.head.parameters(), steps=100)
