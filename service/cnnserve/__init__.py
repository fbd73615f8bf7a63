"""CNN classifiers in ONNX files that describe themselves: call them from Python, or serve them over HTTP.

model = cnnserve.load("insects.onnx")
model.predict("bee.jpg").label
"""

from importlib import import_module
from typing import TYPE_CHECKING

from cnnserve.errors import CnnserveError

if TYPE_CHECKING:
    from cnnserve.answers.result import Prediction, Result, Segment, Window
    from cnnserve.classifier import Classifier, load
    from cnnserve.explain.explanation import Explanation
    from cnnserve.http.app import create_app
else:

    def __getattr__(name: str) -> object:
        """Names are imported on first use, so that --help is instant and a batch job loads no web framework."""
        if name not in _HOMES:
            raise AttributeError(f"module 'cnnserve' has no attribute {name!r}")
        return getattr(import_module(_HOMES[name]), name)

    def __dir__() -> list[str]:
        return __all__


__all__ = [
    "Classifier",
    "CnnserveError",
    "Explanation",
    "Prediction",
    "Result",
    "Segment",
    "Window",
    "create_app",
    "load",
]

_HOMES = {
    "Classifier": "cnnserve.classifier",
    "Explanation": "cnnserve.explain.explanation",
    "Prediction": "cnnserve.answers.result",
    "Result": "cnnserve.answers.result",
    "Segment": "cnnserve.answers.result",
    "Window": "cnnserve.answers.result",
    "create_app": "cnnserve.http.app",
    "load": "cnnserve.classifier",
}
