"""Whether different callers' rows can go through a graph together."""

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from cnnserve.engine.network import Network

_TOLERANCE = 1e-3  # of an output's largest value


def keeps_rows_apart(network: Network) -> bool:
    """Some graphs do not: dynamic quantization, for one, scales every row by the largest value in the batch."""
    if not network.can_batch:
        return False
    shape, dtype = (1, *network.input_shape[1:]), network.input_type
    if dtype.kind == "f":
        row, neighbours = np.random.default_rng(0).random(shape).astype(dtype), (1e4, np.nan)
    else:
        row, neighbours = np.zeros(shape, dtype), (1, 1)  # small, since they may be indices
    try:
        calm = network.run(row.repeat(3, axis=0))
        stirred = network.run(np.concatenate([row, *(np.full(shape, value, dtype) for value in neighbours)]))
        firsts = [(one[0].astype(float), other[0].astype(float)) for one, other in zip(calm, stirred, strict=True)]
        return all(np.allclose(one, other, 0, _TOLERANCE * np.abs(one).max()) for one, other in firsts)
    except Exception:  # what cannot be tried is not shared
        return False
