"""Ridge regression onto the classes, with each fold's answers from the other folds alone, in closed form."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from cnnserve.arrays import Integers

_PENALTIES = 10.0 ** np.arange(-5, 1.6, 0.5)  # for features whose squares sum to 1 in a typical row
_LEAST_SPREAD = 0.05  # of the features' mean spread


@dataclass(frozen=True)
class _Solution:
    weights: Tensor  # features by classes, with the intercept last
    misses: Tensor  # each row's weighted residual when its fold is left out
    inverse: Tensor  # of the penalised spectrum


class Ridge:
    """The penalty is the one whose answers out of fold are best."""

    def __init__(self, features: Tensor, wanted: Tensor, weights: Tensor, folds: Integers) -> None:
        self._mean, spread = features.mean(0), features.std(0)
        self._scale = 1 / ((spread + _LEAST_SPREAD * spread.mean() + 1e-9) * features.shape[1] ** 0.5)
        self._folds = [torch.from_numpy(np.flatnonzero(folds == each)) for each in np.unique(folds)]
        self._roots = weights.sqrt().double()[:, None]
        self._wanted = wanted.double()
        self._design = self._scaled(features) * self._roots
        self._axes, self._spectrum = _left_axes(self._design)
        counted = torch.from_numpy(folds >= 0)
        self._best = min(map(self._solve, _PENALTIES), key=lambda each: each.misses[counted].square().sum().item())

    def out_of_fold(self) -> Tensor:
        return (self._wanted - self._best.misses / self._roots).float()

    def out_of_fold_for(self, changed: Tensor) -> Tensor:
        """For the features of changed copies of the rows: each by the fit that never saw the original."""
        scaled, scores = self._scaled(changed), torch.empty_like(self._wanted)
        for rows in self._folds:
            along = self._best.inverse[:, None] * (self._axes[rows].T @ self._best.misses[rows])
            scores[rows] = scaled[rows] @ (self._best.weights - self._design.T @ (self._axes @ along))
        return scores.float()

    @torch.no_grad()
    def layer(self) -> nn.Linear:
        weights = self._best.weights[:-1] * self._scale[:, None]
        layer = nn.Linear(*weights.shape)
        layer.weight.copy_(weights.T)
        layer.bias.copy_(self._best.weights[-1] - self._mean.double() @ weights)
        return layer

    def _scaled(self, features: Tensor) -> Tensor:
        return nn.functional.pad((features - self._mean) * self._scale, [0, 1], value=1).double()

    def _solve(self, penalty: float) -> _Solution:
        inverse, wanted = 1 / (self._spectrum + penalty), self._wanted * self._roots
        along, kept = self._axes.T @ wanted, self._spectrum * inverse
        misses = wanted - self._axes @ (kept[:, None] * along)
        for rows in self._folds:
            own = self._axes[rows]
            misses[rows] = torch.linalg.solve(torch.eye(len(rows)) - (own * kept) @ own.T, misses[rows])
        return _Solution(self._design.T @ (self._axes @ (inverse[:, None] * along)), misses, inverse)


def _left_axes(design: Tensor) -> tuple[Tensor, Tensor]:
    """Its left singular vectors and squared singular values, from the smaller Gram matrix: far quicker than an SVD."""
    is_wide = design.shape[0] <= design.shape[1]
    spectrum, axes = torch.linalg.eigh(design @ design.T if is_wide else design.T @ design)
    real = spectrum > 1e-12 * spectrum.max()
    spectrum, axes = spectrum[real], axes[:, real]
    return (axes if is_wide else design @ axes / spectrum.sqrt()), spectrum
