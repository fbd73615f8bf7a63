"""Train, evaluate and export models. The service never imports this package.

train("auto", data="photos", out="insects.onnx")
evaluate("insects.onnx", data=(x, y)).accuracy
"""

import warnings
from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from cnnserve_training.api.calibrating import Calibrated, calibrate
    from cnnserve_training.api.checking import Audit, check
    from cnnserve_training.api.comparing import Comparison, compare
    from cnnserve_training.api.evaluation import evaluate
    from cnnserve_training.api.exporting import export
    from cnnserve_training.api.results import ClassFigures, Evaluation, Exported, Trained
    from cnnserve_training.api.training import train
    from cnnserve_training.notes import LeftOut, LeftOutWarning
else:

    def __getattr__(name: str) -> object:
        """Names are imported on first use: torch takes seconds, and evaluating a file does not need it."""
        if name not in _HOMES:
            raise AttributeError(f"module 'cnnserve_training' has no attribute {name!r}")
        with warnings.catch_warnings():  # libraries add filters as they load
            return getattr(import_module(_HOMES[name]), name)

    def __dir__() -> list[str]:
        return __all__


__all__ = [
    "Audit",
    "Calibrated",
    "ClassFigures",
    "Comparison",
    "Evaluation",
    "Exported",
    "LeftOut",
    "LeftOutWarning",
    "Trained",
    "calibrate",
    "check",
    "compare",
    "evaluate",
    "export",
    "train",
]

_HOMES = {
    "Audit": "cnnserve_training.api.checking",
    "Calibrated": "cnnserve_training.api.calibrating",
    "Comparison": "cnnserve_training.api.comparing",
    "calibrate": "cnnserve_training.api.calibrating",
    "check": "cnnserve_training.api.checking",
    "compare": "cnnserve_training.api.comparing",
    "ClassFigures": "cnnserve_training.api.results",
    "Evaluation": "cnnserve_training.api.results",
    "Exported": "cnnserve_training.api.results",
    "LeftOut": "cnnserve_training.notes",
    "LeftOutWarning": "cnnserve_training.notes",
    "Trained": "cnnserve_training.api.results",
    "evaluate": "cnnserve_training.api.evaluation",
    "export": "cnnserve_training.api.exporting",
    "train": "cnnserve_training.api.training",
}
