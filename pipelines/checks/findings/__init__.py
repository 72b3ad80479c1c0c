"""The built-in checks, one module for each kind of finding. docs/findings.md gives the main thresholds.

Each module's `find` takes a `Run` and yields `Finding`s. `idle_gpu.py` is a short one to read first.
"""
