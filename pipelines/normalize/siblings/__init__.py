"""Combine the files that each hold a part of one log."""
