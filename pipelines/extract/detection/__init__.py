"""Decide whether a file holds a training log."""
