"""Finding copies and doubtful labels in a data set."""
