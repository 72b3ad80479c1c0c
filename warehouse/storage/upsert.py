"""Replacing rows by their key, at a cost that follows what changed.

The old rows are marked as deleted in the manifest, and the new ones go to a new file. That file absorbs the preceding
files unless they are much larger. So a table is a few files, and often changed rows are in the smallest.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from runlake.schemas.table import Table
from runlake.schemas.validation import Checked
from runlake.warehouse.storage import parquet
from runlake.warehouse.storage.manifest import DataFile
from runlake.warehouse.storage.store import FileStore

GROWTH = 8
"""Each file has more than this many times the rows of the next."""
MAX_DELETED = 1024
"""Every query of the table lists the deleted rows, so a file with more is written again."""


class Upsert(NamedTuple):
    rows: Checked
    removed: Sequence[str] = ()
    """The keys of the rows to delete."""


def apply(root: FileStore, files: Sequence[DataFile], change: Upsert, commit: int) -> list[DataFile]:
    """Apply an upsert to a keyed table's `files`, and return the table's new list of files.

    Both lists are oldest first. New files are marked with `commit`, the number of the commit being made.
    """
    table, rows = change.rows.table, change.rows.data
    if not len(rows) and not change.removed:
        return list(files)
    keys = rows[table.key[0]]
    keys = pa.chunked_array([*keys.chunks, pa.array(change.removed, keys.type)])
    kept = [_without(root, table, file, keys) for file in files]
    while kept and (
        _live_rows(kept[-1]) <= max(parquet.TINY_ROWS, GROWTH * len(rows)) or any(map(_has_too_many_deleted, kept))
    ):
        rows = pa.concat_tables([parquet.read_files(root, table, [kept.pop()]), rows])
    return [*kept, *(replace(file, commit=commit) for file in parquet.write_rows(root, table, rows))]


def _without(root: FileStore, table: Table, file: DataFile, keys: pa.ChunkedArray) -> DataFile:
    stored = parquet.read_files(root, table, [replace(file, deleted=())], columns=table.key)[0]
    positions = np.flatnonzero(pc.is_in(stored, keys).to_numpy()).tolist()
    return replace(file, deleted=tuple(sorted({*file.deleted, *positions})))


def _live_rows(file: DataFile) -> int:
    return file.rows - len(file.deleted)


def _has_too_many_deleted(file: DataFile) -> bool:
    return len(file.deleted) > min(MAX_DELETED, _live_rows(file))
