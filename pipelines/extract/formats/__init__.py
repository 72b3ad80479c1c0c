"""The built-in formats, one package each: a `File` goes in, and its `Log`s come out.

A package's `__init__.py` declares its `Format` without heavy imports, and its reader module has `claims` and `read`.
`../registry.py` lists the formats. Read `trainer/` first, or "Adding a format" in docs/architecture.md.
"""
