"""DuckDB connections to a snapshot, and the queries behind the commands and the page.

A snapshot goes in, and a connection with the published views comes out, or records for a command to print. Nothing here
writes tables. Read `connection.py` first, then `definitions.py`, which builds the views from `../views`.
"""
