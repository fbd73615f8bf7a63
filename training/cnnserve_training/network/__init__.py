"""Networks as data: layer descriptions, and the one builder for 1D and 2D."""
