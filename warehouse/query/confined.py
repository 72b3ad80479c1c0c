"""Connections for queries that may only read the warehouse's tables: SQL checks, and those of coding agents."""

import re

import duckdb

from runlake.warehouse.query.connection import connect_to
from runlake.warehouse.query.definitions import COMMENTS, as_glob, is_query, literal
from runlake.warehouse.storage.location import DATA
from runlake.warehouse.storage.manifest import Snapshot

_VIEW = "runlake_query"
# Before version 2.0 the first two ignore that settings are locked, and write files. The others run text as a query.
_ESCAPES = re.compile(
    rf'\b(?:enable_logging|enable_profiling|query|json_execute_serialized_sql)"?{COMMENTS}\(', re.IGNORECASE
)


def connect(snapshot: Snapshot, script: str) -> duckdb.DuckDBPyConnection:
    """Return a connection for `script` that can open no file outside the warehouse's `data` folder."""
    folders = ", ".join(literal(f"{root}/{DATA}") for root in (snapshot.root, as_glob(snapshot.root)))
    return connect_to(snapshot, script=script).execute(
        f"set allowed_directories = [{folders}]; set enable_external_access = false;"
        "set memory_limit = '1GB'; set enable_progress_bar = false; set lock_configuration = true"
    )


def as_view(connection: duckdb.DuckDBPyConnection, sql: str) -> str:
    """Define the query `sql` as a temporary view, and return the view's name. Raise ValueError unless it is one query.

    Running it through a view prevents writes, since a view cannot contain `copy`.
    """
    statements = connection.extract_statements(sql)
    if len(statements) != 1 or not is_query(statements[0]):
        raise ValueError("it must hold one query, and nothing else")
    if duckdb.__version__ < "2" and (escape := _ESCAPES.search(sql)):
        raise ValueError(f"it may not call `{escape[0]})`")
    # `describe` and `summarize` can be a view only as a subquery.
    query = statements[0].query
    if re.match(rf"{COMMENTS}(?:describe|show|summarize)\b", query, re.IGNORECASE):
        query = f"from (\n{query.rstrip().rstrip(';')}\n)"
    connection.execute(f"create or replace temporary view {_VIEW} as\n{query}")
    return _VIEW
