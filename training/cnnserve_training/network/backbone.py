"""A pretrained backbone as a vector of features, and as a network to fine-tune."""

from typing import Any

import torch
from torch import Tensor, nn

from cnnserve_training.recipe import Pooling


class Pooled(nn.Module):
    """A maximum keeps a small defect, which the backbone's own average would thin out."""

    def __init__(self, backbone: Any, pooling: Pooling) -> None:
        super().__init__()
        backbone.reset_classifier(0)
        self.backbone, self.pooling = backbone, pooling

    def forward(self, images: Tensor) -> Tensor:
        return pooled(self.backbone, self.backbone.forward_features(images), self.pooling)


def pooled(backbone: Any, maps: Tensor, pooling: Pooling) -> Tensor:
    if pooling == "own":
        features: Tensor = backbone.forward_head(maps)
        return features
    return torch.cat([maps.mean((2, 3)), maps.amax((2, 3))], dim=1)


class FineTuned(nn.Module):
    """A backbone under a new output layer. Its batch norm keeps its statistics, which small batches would spoil."""

    def __init__(self, backbone: Any, pooling: Pooling, classes: int) -> None:
        super().__init__()
        backbone.reset_classifier(0)
        width = backbone.head_hidden_size if pooling == "own" else 2 * backbone.num_features
        self.backbone, self.pooling, self.head = backbone, pooling, nn.Linear(width, classes)

    def features(self, images: Tensor) -> Tensor:
        return pooled(self.backbone, self.backbone.forward_features(images), self.pooling)

    def forward(self, images: Tensor) -> Tensor:
        scores: Tensor = self.head(self.features(images))
        return scores

    def train(self, mode: bool = True) -> "FineTuned":
        super().train(mode)
        self.backbone.eval()
        return self
