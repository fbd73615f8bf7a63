"""ECGs, as one window a heartbeat."""
