"""Grey-level morphology on 8-bit pictures. SciPy has it, but would cost every worker 70 MB."""

import numpy as np

from cnnserve.inputs.image.colour import Pixels

_COARSE_SIDE = 80


def closed(levels: Pixels, size: int) -> Pixels:
    """With every dark thing that is narrower than `size` filled in. What meets the edge is taken to go on beyond it."""
    padded = np.pad(levels, size - 1, mode="edge")
    return _sliding(np.minimum, _sliding(np.maximum, padded, size), size)


def joined(levels: Pixels, seeds: Pixels | None = None) -> Pixels:
    """At each pixel, the highest level that a path from a seed can keep to all the way. By default, from the edge."""
    step = -(-max(levels.shape) // _COARSE_SIDE)  # it spreads a cell at a time, so the cells are large
    cells = _highest_in_cells(levels, step)
    if seeds is None:
        reached = np.pad(np.zeros_like(cells), 1, constant_values=255)
    else:
        reached = np.pad(np.minimum(_highest_in_cells(seeds, step), cells), 1)
    within = reached[1:-1, 1:-1]
    while not np.array_equal(spread := np.minimum(_sliding(np.maximum, reached, 3), cells), within):
        within[:] = spread
    by_pixel = within.repeat(step, 0).repeat(step, 1)[: levels.shape[0], : levels.shape[1]]
    return np.asarray(np.minimum(by_pixel, levels))


def _highest_in_cells(levels: Pixels, side: int) -> Pixels:
    return _sliding(np.maximum, np.pad(levels, (0, side - 1), mode="edge"), side)[::side, ::side]


def _sliding(extreme: np.ufunc, levels: Pixels, size: int) -> Pixels:
    """The extreme of each square of `size` that lies within the picture. Each pass doubles the reach."""
    reach = 1
    while reach < size:
        step = min(reach, size - reach)
        levels = extreme(levels[step:], levels[:-step])
        levels = extreme(levels[:, step:], levels[:, :-step])
        reach += step
    return levels
