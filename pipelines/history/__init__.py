"""What depends on earlier loads: which stored segment each new reading continues, and which id each run has.

Segments as they were just read go in, with the stored ones of their folder. All the folder's segments come out, each
with its id. Read `renewal.py` first. `read_on.py` and `unchanged_runs.py` only save reading what has not changed.
"""
