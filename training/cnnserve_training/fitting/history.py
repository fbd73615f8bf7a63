"""What each epoch of a run gave. Apart from the loop, so that reports need no torch."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Epoch:
    loss: float
    validation_loss: float
    validation_accuracy: float
