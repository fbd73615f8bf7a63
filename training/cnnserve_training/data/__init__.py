"""Data sets: from the forms in which people keep them to arrays ready for training."""
