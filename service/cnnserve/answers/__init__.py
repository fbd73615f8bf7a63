"""From a network's outputs to results."""
