"""The commands. Each is a Typer function that calls `pipelines` or `warehouse`, and prints through `cli.output`.

A command's docstring is its help text. Read `ingest.py` first, and `runs.py` for a command that only queries.
"""
