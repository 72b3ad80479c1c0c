"""Builds one run's points, replaced points, params and checkpoints from those of its segments.

Trainings that the rules have linked go in, and one training comes out. Read `attempts.py` first, which joins resumes.
`loggers.py` merges two logs of the same steps, and `units.py` converts epochs to steps.
"""
