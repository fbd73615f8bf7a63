"""`train`, `evaluate` and `export`. The commands are thin wrappers over them."""
