"""A recipe in the making, as the tables that its TOML would have."""

from dataclasses import dataclass
from typing import Any

Fields = dict[str, Any]

FROM_SCRATCH: Fields = {
    "optimizer": "muon",
    "learning_rate": 0.003,
    "momentum": 0.8,
    "weight_decay": 0.05,
    "label_smoothing": 0.1,
}
HALVING_POOL: Fields = {"type": "max_pool", "size": 2}


@dataclass(frozen=True)
class Draft:
    fields: Fields  # all but the schedule
    rows: int  # about how many pictures or windows an epoch has


def conv(channels: int, kernel: int, stride: int = 1) -> Fields:
    shape = {"channels": channels, "kernel": kernel, "stride": stride, "padding": kernel // 2}
    return {"type": "conv", **shape, "batch_norm": True, "activation": "relu"}
