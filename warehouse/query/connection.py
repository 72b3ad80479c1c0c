"""DuckDB connections to one snapshot. They need neither the catalog file nor the right to write."""

import os
import re
import tempfile
from collections.abc import Callable

import duckdb

from runlake.errors import UsageError
from runlake.schemas.published import LAST_LOADS, MACROS, PUBLISHED
from runlake.warehouse.query import definitions
from runlake.warehouse.storage.location import USER_VIEWS
from runlake.warehouse.storage.manifest import Snapshot
from runlake.warehouse.storage.provisional import read_held_snapshot

# With nothing attached, these reach only the connection's own memory.
_PREPARATIONS = {"CREATE", "CREATE_FUNC", "SET", "VARIABLE_SET"}
_EXPLAIN = re.compile(
    definitions.COMMENTS + r"explain\s*(?:analy[sz]e\b|\((?!\s*(?:select|from|with)\b)[^)]*\))?", re.IGNORECASE
)
_NESTED_COPY = re.compile(rf"\b(?:as|materialized)\s*\({definitions.COMMENTS}copy\b", re.IGNORECASE)
# Before version 2.0 these functions of DuckDB ignore that its settings are locked.
_TRACING = re.compile(rf'\benable_(?:logging|profiling)"?{definitions.COMMENTS}\(', re.IGNORECASE)
_LOCK_SETTINGS = """
set variable harmless = (
    select list(name) from duckdb_settings()
    where not regexp_matches(name, '(^|_)(profil|log|secret|allow|lock|extension|autoinstall)')
);
set allowed_configs = getvariable('harmless');
set lock_configuration = true
"""
_READS_DESCRIPTIONS = re.compile(r"duckdb_(?:columns|views)|information_schema|pg_description|_description\s*\(")
_READS_LAST_LOADS = re.compile(rf"{LAST_LOADS.name}|duckdb_|pg_|sqlite_|\bshow\b")
_DESCRIBE = re.compile(r"\s*(?:describe|desc)\s+(\w+)[\s;]*", re.IGNORECASE)
_REFUSED = re.compile("configuration has been locked|Persistent secrets are disabled")


def connect(warehouse: str | os.PathLike[str] | None = None) -> duckdb.DuckDBPyConnection:
    """Open a DuckDB connection to the warehouse's current tables. Later loads do not change what it sees.

    The warehouse is `RUNLAKE_WAREHOUSE` or `lake` unless one is given. Connect again to see newer data, and at the
    latest when the grace period has passed (24 hours by default).
    """
    return connect_to(read_held_snapshot(warehouse))


def connect_to(
    snapshot: Snapshot, notify: Callable[[str], None] = lambda message: None, script: str | None = None
) -> duckdb.DuckDBPyConnection:
    """Open a connection with the views of `snapshot`. `notify` is called for each of the user's views that fails.

    If `script` is given, define only the macros and column descriptions that this SQL needs, which is faster.
    """
    connection, views = open_duckdb(snapshot), definitions.read_scripts(snapshot.root, USER_VIEWS)
    named = "\n".join([script or "", *(view.text for view in views)]).lower()
    macros = [name for name in MACROS if script is None or "duckdb_functions" in named or name in named]
    # Binding a view reads a file of each of its tables. DuckDB 1.5 cannot put that off until the view is used.
    definitions.define_published(connection, snapshot, macros, snapshot.root.is_remote and duckdb.__version__ >= "2")
    is_described = script is None or _READS_DESCRIPTIONS.search(named)
    if is_described or _READS_LAST_LOADS.search(named):
        definitions.define_last_loads(connection, snapshot)
    if is_described:
        definitions.describe_published(connection)
    for message in definitions.define_user_views(connection, views):
        notify(message)
    return connection


def execute_read_only(
    warehouse: str | os.PathLike[str] | None, sql: str, notify: Callable[[str], None] = lambda message: None
) -> duckdb.DuckDBPyConnection:
    """Run a script that ends in a query, and return the connection to fetch its result from.

    This guards against accidents, and is no sandbox: the script can read any file that the user can.
    """
    sql = with_descriptions(sql)
    connection = connect_to(read_held_snapshot(warehouse), notify, sql)
    _require_query(connection, sql)
    if "secret" in sql.lower():
        # Not for every script, since this also hides the stored secrets with which one may read remote files.
        connection.execute("set allow_persistent_secrets = false")
    try:
        return connection.execute(_LOCK_SETTINGS).execute(sql)
    except duckdb.InvalidInputException as error:
        if not _REFUSED.search(str(error)):
            raise
        raise UsageError(
            "Queries are read-only, so they cannot store a secret, or change the settings for profiles, logs and "
            "extensions. `explain analyze` prints a profile, and a plain `create secret` lasts for the query."
        ) from None


def with_descriptions(sql: str) -> str:
    """Rewrite `describe TABLE` for a published table to include each column's meaning. Return other SQL unchanged."""
    if not (match := _DESCRIBE.fullmatch(sql)) or (table := match[1].lower()) not in PUBLISHED:
        return sql
    return f"""
        select described.*, columns.comment as description
        from (describe {table}) as described
        join duckdb_columns() as columns using (column_name)
        where columns.table_name = '{table}' and not columns.internal
        order by columns.column_index
    """


def open_duckdb(snapshot: Snapshot | None = None) -> duckdb.DuckDBPyConnection:
    """Open an empty in-memory DuckDB database in UTC that can read the files of `snapshot` and installs nothing."""
    connection = duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            # The default is the working directory, which may be the warehouse or read-only.
            "temp_directory": os.path.join(tempfile.gettempdir(), f"runlake-{os.urandom(8).hex()}"),
        }
    )
    if snapshot and snapshot.root.is_remote:
        from runlake.warehouse.query.remote_files import RemoteFiles

        connection.register_filesystem(RemoteFiles(snapshot))
        # A thread waits for each of its requests, and DuckDB's cache would round each up to 2 MB.
        connection.execute("set threads = greatest(current_setting('threads'), 16)")
        connection.execute("set enable_external_file_cache = false")
    # Data files never change, so their footers need to be read only once.
    return connection.execute("set global TimeZone = 'UTC'; set global parquet_metadata_cache = true")


def _require_query(connection: duckdb.DuckDBPyConnection, sql: str) -> None:
    # A read-only database would not do: `copy ... to` writes files from one all the same.
    statements = connection.extract_statements(sql)
    if not statements:
        raise UsageError("The query is empty. Try: select * from runs")
    for statement in statements:
        kind = statement.type.name
        if kind == "EXPLAIN" and (explain := _EXPLAIN.match(statement.query)):
            # `explain analyze` runs what it explains.
            _require_query(connection, statement.query[explain.end() :])
        elif any(writes.search(statement.query) for writes in (_NESTED_COPY, _TRACING)) or not (
            definitions.is_query(statement) or (kind in _PREPARATIONS and statement is not statements[-1])
        ):
            raise UsageError(
                "Queries are read-only, and must end in a `select`. Save a result with -o FILE, "
                "keep a view in the warehouse's `views` folder, or remove runs with `runlake forget`."
            )
