"""Holding out validation data."""

import numpy as np
from numpy.typing import NDArray


def held_out(targets: NDArray[np.int64], groups: NDArray[np.int64], share: float, seed: int) -> NDArray[np.bool_]:
    """Marks about `share` of each class, in whole groups, and never the last group that holds a class."""
    random = np.random.default_rng(seed)
    held = np.zeros(groups.max() + 1, bool)
    members = [np.unique(groups[targets == target]) for target in np.unique(targets)]
    for own in sorted(members, key=len):  # rare classes choose first
        wanted = min(max(1, round(share * len(own))), len(own) - 1) - int(held[own].sum())
        held[random.permutation(own[~held[own]])[: max(0, wanted)]] = True
    for own in members:
        if held[own].all():
            held[own[0]] = False
    return held[groups]
