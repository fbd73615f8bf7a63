"""Going on from a trained model, with new data and new classes."""
