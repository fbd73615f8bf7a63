"""An order of examples whose beginning is a fair sample."""

import numpy as np

from cnnserve.arrays import Integers


def in_turns(targets: Integers, groups: Integers) -> Integers:
    """Shuffled so that classes take turns, and groups within each class. The first rows then hold the rare ones."""
    order = np.random.default_rng(0).permutation(len(targets))
    classes_in_groups = targets * (groups.max() + 1) + groups
    for keys in (classes_in_groups, targets):
        order = order[np.argsort(_times_seen_before(keys[order]), kind="stable")]
    return order


def _times_seen_before(keys: Integers) -> Integers:
    by_key = np.argsort(keys, kind="stable")
    times = np.empty(len(keys), np.int64)
    times[by_key] = np.arange(len(keys)) - np.searchsorted(keys[by_key], keys[by_key])
    return times
