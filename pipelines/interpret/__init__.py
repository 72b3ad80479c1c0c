"""Turns what any reader yields into named curves: axes, names, step repair and time, once for all formats."""
