"""Bytes to arrays: the only preprocessing code, shared by training and every interface."""
