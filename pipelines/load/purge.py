"""Remove runs so that no file of the warehouse has anything of them.

The purge follows the table declarations. It deletes a row of a keyed table if a column named `*_id` or `*_ids` has one
of the runs' ids, or a column named `*path` or `*paths` one of their paths. Other rows are deleted with their revision.
"""

import json
from collections.abc import Callable, Iterator

from runlake.errors import UsageError
from runlake.pipelines.load.purged_files import purged_file_rows
from runlake.pipelines.load.traces import RUN_LISTS, Traces
from runlake.pipelines.model.rows import Row, from_rows, to_rows
from runlake.schemas.stored import BENCHMARKS, BY_KEY, FILES, INGESTS, PURGED_FILES
from runlake.schemas.table import Table
from runlake.schemas.validation import validate
from runlake.warehouse.storage import parquet
from runlake.warehouse.storage.location import SET_ASIDE
from runlake.warehouse.storage.manifest import Snapshot
from runlake.warehouse.storage.store import FileStore
from runlake.warehouse.storage.upsert import Upsert
from runlake.warehouse.writer import Writer


def require_nothing_set_aside(root: FileStore) -> None:
    """Raise `UsageError` if a repair has left damaged files in `set-aside`, since a purge would be incomplete.

    Those files cannot be filtered, and may be the only copy of other runs.
    """
    if root.walk(SET_ASIDE):
        raise UsageError(
            f"{root.path(SET_ASIDE)} has files from a repair, which may hold rows of these runs. Nothing was removed. "
            "Delete that folder or move it out of the warehouse, then purge again."
        )


def purge(writer: Writer, traces: Traces, forget: Callable[[], None]) -> None:
    """Erase the runs in one commit: call `forget` to unlink them from other runs, then delete all their `traces`."""
    with writer.erasing():
        forget()
        writer.commit([], list(_changes(writer.snapshot, traces)))


def returning_files(traces: Traces) -> list[str]:
    """List the logs that hold both a purged run and other runs. A change to one loads the purged run again."""
    return sorted({run["files"][0] for run in traces.runs if run["attached"]} & traces.shared_files)


def _changes(snapshot: Snapshot, traces: Traces) -> Iterator[Upsert]:
    for table in BY_KEY:
        rows = to_rows(parquet.read(snapshot, table))
        if table is FILES:
            yield from _of_files(snapshot, rows, traces)
        elif table is INGESTS:
            yield _upsert(table, [each for row in rows if (each := _without_paths(row, traces)) != row], [])
        elif table in RUN_LISTS:
            yield _upsert(table, [], [row for row in rows if row["run_id"] in traces.ids])
        elif table is not PURGED_FILES:
            yield _upsert(table, [], [row for row in rows if _refers_to(row, traces)])


def _of_files(snapshot: Snapshot, rows: list[Row], traces: Traces) -> Iterator[Upsert]:
    scored = set(parquet.read(snapshot, BENCHMARKS, columns=["revision"])[0].to_pylist())
    # The row of a file that gave no data would still reveal the folder's name. The next load lists it again if it
    # exists.
    gone = [row for row in rows if row["path"] in traces.files or _is_idle(row, scored, traces)]
    shared = [row for row in rows if row["path"] in traces.shared_files and row["checksums"]]
    yield _upsert(FILES, [_without_parts(row, traces) for row in shared], gone)
    yield _upsert(
        PURGED_FILES, purged_file_rows([row for row in rows if row["path"] in traces.files], traces.files), []
    )


def _is_idle(file: Row, scored: set[int], traces: Traces) -> bool:
    return file["revision"] not in scored and traces.covers(file["path"])


def _without_parts(database: Row, traces: Traces) -> Row:
    """Return a tracker database's row of `files` without the purged runs' checksums and rejects.

    The row keeps those for each run in the database, by the run's `part`, which is its id there.
    """
    parts = {run["part"] for run in traces.runs if database["path"] in run["files"]}
    kept = {part: reading for part, reading in json.loads(database["checksums"]).items() if part not in parts}
    return database | {"checksums": json.dumps(kept, separators=(",", ":"))}


def _without_paths(ingest: Row, traces: Traces) -> Row:
    return ingest | {"paths": "\n".join(path for path in ingest["paths"].split("\n") if not traces.covers(path))}


def _refers_to(row: Row, traces: Traces) -> bool:
    for name, cell in row.items():
        values = cell if isinstance(cell, list) else [cell]
        if name.endswith(("_id", "_ids")) and not traces.ids.isdisjoint(values):
            return True
        if name.endswith(("path", "paths")) and any(map(traces.covers, values)):
            return True
    return False


def _upsert(table: Table, changed: list[Row], gone: list[Row]) -> Upsert:
    return Upsert(validate(table, from_rows(table, changed)), [row[table.key[0]] for row in gone])
