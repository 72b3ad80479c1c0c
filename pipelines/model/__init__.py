"""The data types that the stages pass to each other, and the naming conventions that several stages rely on.

Read `training.py` first: a `Training` holds named curves, and is what `normalize` makes of a log. `segment.py` pairs a
training with its stored row from `rows.py`, `points.py` has set operations on curves, and `point_table.py` converts
curves to and from Arrow. `vocabulary.py` lists the known column names, while `layout.py`, `part_names.py` and
`saved.py` interpret paths. A load starts from a `Request` and ends with a `Report`. This package imports no stage.
"""
