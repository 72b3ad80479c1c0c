"""Updates stored segments with what was just read, and gives runs their ids.

A segment is an unbroken stretch of one log. The segments just read from a run folder go in, with the folder's stored
segments. All the folder's segments come out, each with its id, including those whose logs are gone. Read `renewal.py`
first. `read_on.py` and `unchanged_runs.py` are short cuts that avoid reading data that has not changed.
"""
