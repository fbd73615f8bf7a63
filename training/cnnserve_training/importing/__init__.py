"""Models from elsewhere: timm backbones and any ONNX classifier."""
