"""A detector of input unlike the training data, built into the graph as a second output."""
