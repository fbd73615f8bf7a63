"""Imports ONNX Runtime with its telemetry off. Everything else takes it from here."""

import os

_SWITCH = "ORT_DISABLE_TELEMETRY"  # read once, as the library loads

_before = os.environ.get(_SWITCH)
os.environ[_SWITCH] = "1"
try:
    import onnxruntime as ort
finally:
    if _before is None:
        del os.environ[_SWITCH]
    else:
        os.environ[_SWITCH] = _before

__all__ = ["ort"]
