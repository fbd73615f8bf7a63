"""A pretrained backbone as a vector of features, and as a network to fine-tune."""

from typing import Any

import torch
from torch import Tensor, nn

from cnnserve_training.recipe import Pooling


class Pooled(nn.Module):
    def __init__(self, backbone: Any, pooling: Pooling) -> None:
        super().__init__()
        self.backbone, self.pooling = backbone, pooling

    def forward(self, images: Tensor) -> Tensor:
        return pooled(self.backbone, self.backbone.forward_features(images), self.pooling)


def pooled(backbone: Any, maps: Tensor, pooling: Pooling) -> Tensor:
    if pooling == "average_and_max":  # a maximum keeps a small defect, which an average would thin out
        return torch.cat([maps.mean((2, 3)), maps.amax((2, 3))], dim=1)
    features: Tensor = backbone.forward_head(maps, pre_logits=True)
    if pooling == "own":
        return features
    # Where the new classes are like ones that it knows, a few examples need only say which.
    roots_of_probabilities = (backbone.get_classifier()(features).log_softmax(1) / 2).exp()
    return torch.cat([features, roots_of_probabilities], dim=1)


def width_of(backbone: Any, pooling: Pooling) -> int:
    if pooling == "average_and_max":
        return int(2 * backbone.num_features)
    return int(backbone.head_hidden_size + (backbone.num_classes if pooling == "with_classes" else 0))


class FineTuned(nn.Module):
    """A backbone under a new output layer. Its batch norm keeps its statistics, which small batches would spoil."""

    def __init__(self, backbone: Any, pooling: Pooling, classes: int) -> None:
        super().__init__()
        if pooling != "with_classes":
            backbone.reset_classifier(0)
        self.backbone, self.pooling, self.head = backbone, pooling, nn.Linear(width_of(backbone, pooling), classes)

    def features(self, images: Tensor) -> Tensor:
        return pooled(self.backbone, self.backbone.forward_features(images), self.pooling)

    def forward(self, images: Tensor) -> Tensor:
        scores: Tensor = self.head(self.features(images))
        return scores

    def train(self, mode: bool = True) -> FineTuned:
        super().train(mode)
        self.backbone.eval()
        return self
