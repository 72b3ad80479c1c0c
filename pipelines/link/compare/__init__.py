"""Measures how well the curves, steps and params of two trainings agree.

Two trainings or curves go in, and matches, overlaps or differing params come out. The verdicts are left to
`link/rules.py`. Read `agreement.py` first.
"""
