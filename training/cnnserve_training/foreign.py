"""How much of what a model should not answer for it calls unfamiliar."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cnnserve.classifier import Classifier
from cnnserve.errors import CnnserveError, UsageError
from cnnserve.inputs.unpacking import files_under
from cnnserve_training.data.dataset import DataOptions
from cnnserve_training.notes import note
from cnnserve_training.options import option


@dataclass(frozen=True)
class ForeignFigures:
    count: int
    refused: int  # of `count`. They got no answer at all
    caught: int
    caught_share: float | None  # of those that were answered. None if none was


def measure_foreign(classifier: Classifier, foreign: Any, reading: DataOptions) -> ForeignFigures:
    """`foreign` is a folder, or inputs as `predict_many` takes them."""
    if classifier.card.detector is None:
        raise UsageError(
            f"{option('foreign')} needs a model that can tell unfamiliar input, and this one has no detector: "
            "train it again, or import it with typical inputs to calibrate on"
        )
    count, caught, errors = 0, 0, []
    results = classifier.predict_many(
        _inputs_in(foreign), return_errors=True, column=reading.column, sample_rate=reading.sample_rate
    )
    for result in results:
        count += 1
        if isinstance(result, CnnserveError):
            errors.append(str(result))
        elif result.unfamiliar:
            caught += 1
    if not count:
        raise UsageError(f"{option('foreign')} holds no inputs")
    if errors:
        note(f"refused {len(errors):,} of the foreign inputs, such as {errors[0]}")
    answered = count - len(errors)
    return ForeignFigures(count, len(errors), caught, round(caught / answered, 6) if answered else None)


def _inputs_in(foreign: Any) -> Iterable[Any]:
    if isinstance(foreign, str | os.PathLike):
        if not Path(foreign).is_dir():
            raise UsageError(f"{option('foreign')} needs a folder of inputs, and {foreign} is not one")
        return files_under([Path(foreign)])
    if isinstance(foreign, bytes) or not isinstance(foreign, Iterable):
        raise UsageError(f"{option('foreign')} is a folder or several inputs, not a {type(foreign).__name__}")
    return foreign
