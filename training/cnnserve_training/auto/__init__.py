"""`train auto`: a recipe chosen from a look at the training data. The test part plays no part in it."""
