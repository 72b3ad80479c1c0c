"""Measures how well the curves, steps and params of two trainings agree. Nothing here decides or changes anything."""
