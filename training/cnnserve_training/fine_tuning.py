"""Starting from a pretrained backbone."""

import numpy as np
import torch
from torch import nn
from tqdm import tqdm

from cnnserve.inputs.kinds import kind_of
from cnnserve_training.data.examples import Examples
from cnnserve_training.importing.timm_models import FineTuned
from cnnserve_training.losses import class_weights
from cnnserve_training.recipe import Recipe

_PROBE_ROWS, _BATCH = 2048, 16
_WEIGHT_PENALTY = 0.01


def fit_head(network: FineTuned, recipe: Recipe, train: Examples, device: torch.device) -> None:
    """Fits the new layer on fixed features first. A random one would send large gradients into the backbone."""
    network.to(device).eval()
    rows = np.random.default_rng(0).permutation(len(train))[:_PROBE_ROWS]
    with torch.no_grad():
        groups = tqdm(np.array_split(rows, -(-len(rows) // _BATCH)), "fitting the head", leave=False, disable=None)
        batches = (torch.from_numpy(kind_of(recipe.input).normalize(train.raw[group])).to(device) for group in groups)
        features = torch.cat([network.backbone(batch) for batch in batches])
    targets = torch.from_numpy(train.targets[rows]).to(device)
    weights = class_weights(train.targets, recipe.training.balance).to(device)[targets]
    optimizer = torch.optim.LBFGS(network.head.parameters(), max_iter=100, line_search_fn="strong_wolfe")

    def loss() -> torch.Tensor:
        optimizer.zero_grad()
        misfit = nn.functional.cross_entropy(network.head(features), targets, reduction="none")
        total = (misfit * weights).mean() + _WEIGHT_PENALTY * features.var(
            0
        ).mean() * network.head.weight.square().sum()
        total.backward()  # type: ignore[no-untyped-call]
        return total

    optimizer.step(loss)  # type: ignore[no-untyped-call]
    optimizer.zero_grad()
