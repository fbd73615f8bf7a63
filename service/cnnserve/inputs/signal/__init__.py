"""Signals: their files, channels, rate and windows."""
