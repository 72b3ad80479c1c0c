"""Decide whether a file holds a training log: a sample of its columns or text goes in, and a verdict comes out.

Read `detect.py` first, which has the rules for all text formats. `json_shape.py` applies them to the head of a JSON
file, `named_curves.py` takes a metric from a file's name, and `passed_over.py` doubts skipped files that look like
logs.
"""
