"""A recipe in the making, as the tables that its TOML would have."""

from typing import Any

Fields = dict[str, Any]

FROM_SCRATCH: Fields = {
    "epochs": 1,
    "batch_size": 32,
    "optimizer": "muon",
    "learning_rate": 0.003,
    "momentum": 0.8,
    "weight_decay": 0.05,
    "label_smoothing": 0.1,
}
HALVING_POOL: Fields = {"type": "max_pool", "size": 2}


def conv(channels: int, kernel: int, stride: int = 1, dilation: int = 1) -> Fields:
    shape = {"channels": channels, "kernel": kernel, "stride": stride, "dilation": dilation}
    return {"type": "conv", **shape, "padding": kernel // 2 * dilation, "batch_norm": True, "activation": "relu"}
