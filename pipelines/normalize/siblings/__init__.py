"""Find the files of a run folder that belong together. Logs go in, and joined logs and families come out.

Read `pieces.py` first, which finds the numbered files that are one log. `concatenate.py` joins those, and `ranks.py`
keeps the processes of a distributed training apart. `families.py` finds the files that may each hold a split or a
metric of one run, and leaves the decision to the linker.
"""
