"""Export to a self-contained `.duckdb` file: real tables, the macros and the user's views."""

from pathlib import Path

import duckdb
import msgspec

from runlake.errors import ExportError
from runlake.schemas.published import MACROS, PUBLISHED
from runlake.warehouse.export import local, statements
from runlake.warehouse.export.job import Exported, Fingerprint, Job, fingerprint_of
from runlake.warehouse.export.source import SnapshotReader, open_with_limits
from runlake.warehouse.query import definitions
from runlake.warehouse.query.connection import open_duckdb
from runlake.warehouse.query.definitions import built_in_sql, literal
from runlake.warehouse.storage import disk
from runlake.warehouse.storage.location import USER_VIEWS
from runlake.warehouse.storage.provisional import read_held_snapshot

# In a schema of its own, to keep it out of the list of tables that a BI tool offers.
_MARKER = "_runlake.export"
_OBJECTS = """
select schema_name || '.' || table_name from duckdb_tables() where database_name = current_database()
union select schema_name || '.' || view_name from duckdb_views() where database_name = current_database()
"""


class _DatabaseMarker(msgspec.Struct):
    fingerprint: Fingerprint = msgspec.field(name="stamp")
    objects: set[str]


def export_database(job: Job, path: Path, draft: Path) -> Exported:
    snapshot, views = read_held_snapshot(job.root), definitions.read_scripts(job.root, USER_VIEWS)
    fingerprint, previous = fingerprint_of(snapshot, views), _previous_export(path)
    if previous and job.is_current(str(path), previous.fingerprint, fingerprint):
        return Exported(str(path), changed=False)
    with SnapshotReader(snapshot) as source, open_with_limits() as connection:
        runs, points = source.totals()
        # The DuckDB 1.x that BI drivers embed cannot open a file in a later storage version.
        connection.execute(f"attach {literal(str(draft))} as export (storage_version 'v1.0.0'); use export")
        _write_tables(connection, source)
        for message in definitions.define_user_views(connection, views):
            job.notify(message)
        connection.execute(f"create schema _runlake; create table {_MARKER} (marker text)")
        marker = msgspec.json.encode(_DatabaseMarker(fingerprint, _objects(connection)))
        connection.execute(f"insert into {_MARKER} values ({literal(marker.decode())}); checkpoint export")
    local.copy_permissions(path, draft)
    # A client that wrote to the previous file leaves a write-ahead log, with which the new one would not open.
    path.with_name(path.name + ".wal").unlink(missing_ok=True)
    disk.move_into_place(draft, path)
    disk.sync_folder(path.parent)
    return Exported(str(path), True, runs, points)


def _write_tables(connection: duckdb.DuckDBPyConnection, source: SnapshotReader) -> None:
    script = [
        sql for table in PUBLISHED.values() for sql in (statements.create_table(table), *statements.comments(table))
    ]
    script += [built_in_sql(name, definitions.published_rows, has_tables=True) for name in MACROS]
    connection.execute(";\n".join(["begin", *script, "commit"]))
    for table, rows in source.all_rows():
        connection.from_arrow(rows).insert_into(table.name)


def _previous_export(path: Path) -> _DatabaseMarker | None:
    """Return the marker of the export at `path`, or None if there is no file. Raise if it holds other data."""
    if not path.exists() or (path.is_file() and not path.stat().st_size):
        return None
    try:
        with open_duckdb() as connection:
            connection.execute(f"attach {literal(str(path))} as previous (type duckdb, read_only); use previous")
            [(text,)] = connection.execute(f"select marker from {_MARKER}").fetchall()
            marker, objects = msgspec.json.decode(text, type=_DatabaseMarker), _objects(connection)
    except (duckdb.Error, ValueError, msgspec.DecodeError) as error:
        if "set lock" in str(error) or "already" in str(error):
            advice = "A program has it open for writing. Close that, and have it open the file read-only."
        else:
            advice = "It is not an earlier export, or cannot be read. Name a new file, or remove this one."
        raise ExportError(f"{path} was left as it is. {advice}") from error
    if unexpected := sorted(objects - marker.objects):
        raise ExportError(
            f"{path} holds {unexpected[0]}, which is not part of the export, and a new one would delete it. "
            "Drop it there. A view can go into the warehouse's `views` folder instead."
        )
    return marker


def _objects(connection: duckdb.DuckDBPyConnection) -> set[str]:
    return {name for (name,) in connection.execute(_OBJECTS).fetchall()}
