"""`cnnserve calibrate`."""

from typing import Any

from cnnserve.errors import UsageError
from cnnserve_training.api import calibrating
from cnnserve_training.options import as_command

Goals = tuple[tuple[str, float], ...]


@as_command()
def calibrate(recall: Goals, precision: Goals, **options: Any) -> None:
    if any(len(dict(goals)) < len(goals) for goals in (recall, precision)):
        raise UsageError("a label is given the same kind of goal twice")
    print(calibrating.calibrate(recall=dict(recall), precision=dict(precision), verbose=True, **options))
