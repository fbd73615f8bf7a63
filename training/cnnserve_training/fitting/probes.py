"""Probes: one layer on fixed features, fitted in a moment."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from cnnserve.card import InputSpec
from cnnserve.inputs.kinds import kind_of
from cnnserve_training.data.examples import Examples
from cnnserve_training.data.split import deal_folds
from cnnserve_training.fitting.blend import Voter
from cnnserve_training.fitting.losses import row_weights
from cnnserve_training.fitting.ridge import Ridge
from cnnserve_training.fitting.threads import Workers
from cnnserve_training.network.backbone import Pooled
from cnnserve_training.network.features import MeanSpectrum, RandomKernels
from cnnserve_training.recipe import ProbeName, Recipe

_FOLDS = 20
_TYPICAL_ROWS = 64
_VALUES_AT_ONCE, _MOST_ROWS_AT_ONCE = 400_000, 16  # small batches stay in the cache
_ROWS_WITH_MIRRORS = 2200


def fit_probe(name: ProbeName, recipe: Recipe, train: Examples, classes: int, seed: int, device: torch.device) -> Voter:
    """Where pictures are few, it also learns from the mirror images that the recipe allows."""
    extractor = extractor_for(name, recipe, train).eval()
    views = _mirrorings(recipe)[: max(1, _ROWS_WITH_MIRRORS // len(train))]
    extractor.to(device)
    features = [features_of(partial(_mirrored, extractor, axes), recipe.input, train, device) for axes in views]
    ridge = ridge_on(features, train, classes, recipe.training.evenness, seed)
    return Voter(f"the {name} probe", nn.Sequential(extractor.cpu(), ridge.layer()), ridge.out_of_fold()[: len(train)])


def extractor_for(name: ProbeName, recipe: Recipe, train: Examples) -> nn.Module:
    if name == "samples":
        return nn.Flatten()
    if name == "spectrum":
        return MeanSpectrum(recipe.input.shape[1])
    if name == "kernels":
        typical = np.sort(np.random.default_rng(0).permutation(len(train))[:_TYPICAL_ROWS])
        return RandomKernels(torch.from_numpy(kind_of(recipe.input).normalize(train.rows[typical])))
    from cnnserve_training.importing.timm_models import load_timm

    return Pooled(load_timm(recipe.pretrained or ""), recipe.pooling)


def features_of(
    extract: Callable[[Tensor], Tensor], spec: InputSpec, examples: Examples, device: torch.device
) -> Tensor:
    kind, step = kind_of(spec), int(np.clip(_VALUES_AT_ONCE // math.prod(spec.shape), 1, _MOST_ROWS_AT_ONCE))

    @torch.no_grad()
    def of_batch(start: int) -> Tensor:
        batch = torch.from_numpy(kind.normalize(examples.rows[start : start + step])).to(device)
        return extract(batch.to(memory_format=torch.channels_last) if batch.dim() == 4 else batch).cpu()

    starts = range(0, len(examples), step)
    with Workers(len(starts) if device.type == "cpu" else 1) as workers:
        return torch.cat(workers.map(of_batch, starts))


def ridge_on(views: list[Tensor], examples: Examples, classes: int, balance: float, seed: int) -> Ridge:
    """Each view has features for all the examples. An example's views stay in one fold."""
    folds = deal_folds(examples.targets, examples.groups, _FOLDS, seed)
    signs, copies = torch.from_numpy(examples.marks(classes)) * 2.0 - 1, len(views)  # so that 0 parts yes from no
    weights = row_weights(examples, balance).repeat(copies)
    return Ridge(torch.cat(views), signs.repeat(copies, 1), weights, np.tile(folds, copies))


def _mirrored(extractor: nn.Module, axes: list[int], batch: Tensor) -> Tensor:
    features: Tensor = extractor(batch.flip(axes))
    return features


def _mirrorings(recipe: Recipe) -> list[list[int]]:
    """The axes to reverse, for each view."""
    axes = [axis for axis, allowed in ((-1, recipe.augment.flip), (-2, recipe.augment.flip_vertical)) if allowed]
    return [[], *([axes] if len(axes) == 2 else []), *([axis] for axis in axes)]
