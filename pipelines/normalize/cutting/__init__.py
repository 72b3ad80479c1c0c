"""Cut a log into runs and segments. One `LogTable` goes in, and a table for each segment comes out.

Read `restarts.py` first, which cuts where the step goes back. Before that, `groups.py` separates the runs that one
table holds side by side, and `endings.py` cuts after an end-of-training entry. `resume_setting.py` applies the user's
override. `epoch_counters.py` and `open_entry.py` handle steps that go back without a restart.
"""
