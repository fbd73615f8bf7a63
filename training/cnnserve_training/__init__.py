"""Train, export, import and evaluate models. The service never imports this package."""

import cnnserve  # noqa: F401  (turns ONNX Runtime's telemetry off before anything here loads it)
