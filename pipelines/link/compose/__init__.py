"""Builds one run's points, replaced points, params and checkpoints from those of its segments."""
