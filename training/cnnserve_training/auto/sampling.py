"""Reading a sample of the data, and the statistics that it gives."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cnnserve.errors import CnnserveError, UsageError
from cnnserve.inputs.sources import Source
from cnnserve_training.data.dataset import Part

_SAMPLE_SIZE = 200


class NothingReadableError(UsageError):
    pass


def read_sample[T](part: Part, read: Callable[[Source], T]) -> list[T]:
    found, problem = [], None
    for index in np.random.default_rng(0).permutation(len(part.items))[:_SAMPLE_SIZE].tolist():
        try:
            found.append(read(part.items[index]))
        except CnnserveError as error:  # listed later, when all the files are read
            problem = f"{part.name_of(index)}: {error}"
    if not found:
        raise NothingReadableError(f"nothing in the data can be read. {problem}")
    return found


def mean_and_std(by_channel: NDArray[Any]) -> dict[str, list[float]]:
    """One mean and spread for the whole data set, never for each input: size may be what tells classes apart."""
    mean, std = by_channel.mean(axis=1, dtype=np.float64), by_channel.std(axis=1, dtype=np.float64)
    return {"mean": [float(f"{each:.6g}") for each in mean], "std": [float(f"{each:.4g}") or 1 for each in std]}
