"""Turns records and query results into terminal text, CSV, JSON or Parquet.

Read `terminal.py` first: it escapes text that comes from logs. `screens.py` lays out `runs`, `show` and `compare`, and
`results.py` writes the result of a query.
"""
