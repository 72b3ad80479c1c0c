"""Name the curves. Series with keys as logged go in, and a split and a metric name for each come out.

Read `names.py` first, which parses a key such as `val_acc` into `eval/accuracy`. `splits.py` decides the split where
the key does not state it, and `aliases.py` applies the user's own names.
"""
