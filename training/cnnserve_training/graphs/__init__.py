"""Looking into ONNX graphs, and adding to them."""
