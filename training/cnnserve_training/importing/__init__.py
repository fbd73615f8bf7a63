"""Models from elsewhere: ONNX classifiers, timm models and torch modules."""
