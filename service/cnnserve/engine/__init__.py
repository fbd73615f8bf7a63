"""Model files, loaded and run. This is the only code that touches ONNX Runtime."""
