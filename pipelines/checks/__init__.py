"""Summaries and findings: a training goes in, and its rows of `runs`, `run_metrics` and `findings` come out.

This stage needs only a run's points and params, so it can be redone without the logs. Read `summaries.py` first, then
`registry.py`, which runs the checks in `findings/` and those of plug-ins.
"""
