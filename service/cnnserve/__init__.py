"""Serve CNN classifiers from ONNX files that describe themselves."""

import os

# ONNX Runtime reads this once, as it loads, so it is set before any module here can import it.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
