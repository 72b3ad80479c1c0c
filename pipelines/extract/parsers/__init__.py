"""Parsers that several formats share: bytes, text or records go in, and plain values or a `Log`'s columns come out.

Read `cells.py` first, which turns text into numbers, and then `records.py`, which turns JSON records into columns. The
other modules each parse one notation, such as JSON, YAML or protobuf, or hold what the trackers have in common.
"""
