"""An MLflow server's PostgreSQL database, read through a private SQLite copy of the runs that have changed."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager

import pyarrow as pa

from runlake.pipelines.discover import mlflow_server
from runlake.pipelines.extract.databases import DatabaseFile
from runlake.pipelines.extract.file import File
from runlake.pipelines.extract.parsers.checksums import ChecksumQuery, Checksums

_RUNS_AT_ONCE = 200
_WHOLE = {
    "experiments": "experiment_id, name, lifecycle_stage",
    "runs": "run_uuid, experiment_id, name, status, start_time, lifecycle_stage",
}
_BY_RUN = {
    "metrics": "run_uuid, key, step, timestamp, value, is_nan",
    "params": "run_uuid, key, value",
    "tags": "run_uuid, key, value",
    "logged_model_metrics": "run_id, metric_name, metric_step, metric_timestamp_ms, metric_value, "
    "dataset_name, dataset_digest",
}
# PostgreSQL has no rowid. Rows were written in the order of their transactions, and within one in physical order.
_AS_WRITTEN = "xmin::text::bigint, ctid"
_TABLES = """
    select relname::text from pg_class
    where relkind = 'r' and pg_table_is_visible(oid) and has_table_privilege(oid, 'select')
        and relnamespace = (select relnamespace from pg_class where oid = 'runs'::regclass)
"""


class _ServersChecksums(Checksums):
    """Checksums computed by the server. The copy's rowids differ between loads, so a changed run is read in full."""

    def __init__(self, copy: sqlite3.Connection, found: dict[str, int]) -> None:
        super().__init__(copy, {}, ChecksumQuery("metrics", "run_uuid", ()))
        self._found = found

    def of_runs(self) -> dict[str, int]:
        return self._found

    def added_since(self, last_row: int, run: str) -> int:
        return 0


@contextmanager
def copied(file: File) -> Iterator[tuple[sqlite3.Connection, Checksums]]:
    """Copy the server's database to a temporary SQLite one, and yield its connection and the runs' checksums.

    The copy lists every run, but has metrics, params and tags only for the runs that must be read. Any other table
    is copied as one row if it has any, so that it can be reported as not loaded.
    """
    # A database without a name lies in a temporary file, which SQLite removes.
    with closing(sqlite3.connect("")) as copy:
        with mlflow_server.reading(file.listed.location) as query:
            found = mlflow_server.contents(query)
            wanted = list(found.checksums)
            if isinstance(file, DatabaseFile):
                wanted = [run for run in wanted if file.must_read(run, found.checksums[run])]
            for table, columns in _WHOLE.items():
                copy.execute(f"create table {table} ({columns})")
                _insert(copy, table, query(f"select {columns} from {table}"))
            for table, columns in _BY_RUN.items():
                run = columns.partition(",")[0]
                copy.execute(f"create table {table} ({columns})")
                for at in range(0, len(wanted) if table in found.tables else 0, _RUNS_AT_ONCE):
                    chosen = f"{run} in ({', '.join(map(_literal, wanted[at : at + _RUNS_AT_ONCE]))})"
                    order = f'{run} collate "C", {_AS_WRITTEN}'
                    _insert(copy, table, query(f"select {columns} from {table} where {chosen} order by {order}"))
                copy.execute(f"create index {table}_by_run on {table} ({run})")
            for table in query(_TABLES).read_all()[0].to_pylist():
                if table not in _WHOLE | _BY_RUN:
                    name = '"' + table.replace('"', '""') + '"'
                    copy.execute(f"create table {name} (has_rows)")
                    _insert(copy, name, query(f"select 1 from {name} limit 1"))
        yield copy, _ServersChecksums(copy, found.checksums)


def _literal(text: str) -> str:
    """Quote text as a PostgreSQL `E'...'` literal, in which a backslash means the same under every server setting."""
    return "E'" + text.replace("\\", "\\\\").replace("'", "''") + "'"


def _insert(copy: sqlite3.Connection, table: str, rows: pa.RecordBatchReader) -> None:
    statement = f"insert into {table} values ({', '.join('?' * len(rows.schema))})"
    for batch in rows:
        copy.executemany(statement, zip(*map(_values, batch.columns), strict=True))


def _values(column: pa.Array) -> list[object]:
    # NumPy converts several times faster, but has no nulls.
    return list(column.to_pylist() if column.null_count else column.to_numpy(zero_copy_only=False).tolist())
