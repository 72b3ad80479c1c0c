"""The last stage: checked runs go in, and validated Parquet files and a commit come out.

A worker lays out its batch as rows and writes them (`tables.py`). The committer, which is the process that holds the
lock, collects the workers' outcomes, links runs across folders, names them and commits (`state.py`). Read those two
first. The commands that change stored runs are here too: `corrections.py`, `tags.py`, `forget.py` and `purge.py`.
"""
