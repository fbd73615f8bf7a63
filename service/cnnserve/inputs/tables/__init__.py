"""Tables of text, for signals and for training data."""
