"""Find a log's step, epoch and time. Columns go in, and a `LogTable` with a step for each entry comes out.

Read `counters.py` first, which chooses the columns, and then `steps.py`, which derives the steps from them. `clock.py`
and `durations.py` parse times, and `units.py` finds the keys that count in another unit than their run.
"""
