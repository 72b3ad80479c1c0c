"""The data files of a Delta export, in parts that are kept or replaced whole.

A data file never changes, so what a part holds stays true whatever happens to the tables. An export therefore needs no
record of its progress: it keeps the parts that are current and whose files the tables still list, and writes the rest.
"""

import io
import uuid
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from runlake.schemas.table import Table
from runlake.warehouse.export import source
from runlake.warehouse.export.parquet_files import open_writer
from runlake.warehouse.export.source import ParentRow, SnapshotReader, TableGroup
from runlake.warehouse.storage.store import FileStore

MAX_SMALL_PARTS = 16
"""Each export adds a part. At this many small parts, they are rewritten together so that scans stay quick."""
FILE_BYTES = 64 << 20
"""A file is built in memory, so a very long run is cut into several."""


class DeltaPart(msgspec.Struct):
    """A set of data files that is kept or replaced whole.

    It holds the rows of some runs, logs or loads, in every table of one `TableGroup`.
    """

    versions: dict[str, str]
    """The version of each parent row, by its id."""
    files: dict[str, list[str]]
    """The names of its files, by table. A table in which it has no rows has none."""


class DeltaFile(NamedTuple):
    table: str
    name: str
    size: int
    statistics: str
    """As JSON, in the form of Delta's log."""


def plan(
    earlier: Sequence[DeltaPart], parents: Sequence[ParentRow], listed: Mapping[str, Collection[str]]
) -> tuple[list[DeltaPart], list[list[ParentRow]]]:
    """Return the `earlier` parts to keep, and the runs, logs or loads of each new part to write.

    A part is a set of data files that is kept or replaced whole. `parents` are the warehouse's current runs, logs or
    loads, and `listed` has each table's live files.
    """
    current = {parent.id: parent for parent in parents}
    versions = {parent.id: parent.version for parent in parents}
    kept = [
        part
        for part in earlier
        if part.versions.items() <= versions.items()
        and all(name in listed[table] for table, names in part.files.items() for name in names)
    ]
    large = [part for part in kept if not _is_small([current[id] for id in part.versions])]
    if len(kept) - len(large) >= MAX_SMALL_PARTS:
        kept = large
    held = {id for part in kept for id in part.versions}
    exported = {id: version for part in earlier for id, version in part.versions.items()}
    missing = [parent for parent in parents if parent.id not in held]
    # A changed run is likely to change again, so keep the unchanged ones in separate parts that need no rewriting.
    settled = [parent for parent in missing if exported.get(parent.id) == parent.version]
    changed = [parent for parent in missing if exported.get(parent.id) != parent.version]
    return kept, [*source.batches(settled), *source.batches(changed)]


def _is_small(parents: Sequence[ParentRow]) -> bool:
    points = sum(parent.points for parent in parents)
    return points < source.BATCH_POINTS / 4 and len(parents) < source.BATCH_PARENTS / 4


def write_part(
    store: FileStore, reader: SnapshotReader, group: TableGroup, parents: Sequence[ParentRow]
) -> tuple[DeltaPart, list[DeltaFile]]:
    """Write the rows of `parents` (some runs, logs or loads) in each table of `group` to new Parquet files.

    Return the `DeltaPart` that records those files as one set, and the files. No reader sees them before a commit.
    """
    part, written = DeltaPart({parent.id: parent.version for parent in parents}, {}), []
    for table, rows in reader.rows(group, parents):
        chunks = (chunk for chunk in rows if chunk.num_rows)
        for first in chunks:
            written.append(file := _write_file(store, table, chain([first], chunks)))
            part.files.setdefault(table.name, []).append(file.name)
    return part, written


def _write_file(store: FileStore, table: Table, chunks: Iterator[pa.RecordBatch]) -> DeltaFile:
    """Write one Parquet file, taking from `chunks` until it reaches `FILE_BYTES` or they run out."""
    content, statistics = io.BytesIO(), _Statistics(table)
    with open_writer(table, content) as writer:
        for chunk in chunks:
            writer.write_batch(chunk := chunk.cast(writer.schema))
            statistics.add(chunk)
            if content.tell() >= FILE_BYTES:
                break
    name = f"part-{uuid.uuid4()}.snappy.parquet"
    store.write(f"{table.name}/{name}", content.getbuffer())
    return DeltaFile(table.name, name, content.getbuffer().nbytes, statistics.as_json())


def indexed_columns(table: Table) -> list[str]:
    """Return the columns that get min/max statistics, for skipping files. Floats do not, as a range omits NaN."""
    return [each.name for each in table.columns if each.type == "integer" or each.name in ("run_id", "run", "path")]


class _Statistics:
    def __init__(self, table: Table) -> None:
        self._rows = 0
        self._nulls = dict.fromkeys(indexed_columns(table), 0)
        self._extremes: dict[str, list[Any]] = {name: [] for name in self._nulls}

    def add(self, chunk: pa.RecordBatch) -> None:
        self._rows += chunk.num_rows
        for name, extremes in self._extremes.items():
            self._nulls[name] += chunk[name].null_count
            extremes += [value for value in pc.min_max(chunk[name]).as_py().values() if value is not None]

    def as_json(self) -> str:
        known = {name: extremes for name, extremes in self._extremes.items() if extremes}
        statistics = {
            "numRecords": self._rows,
            "minValues": {name: min(extremes) for name, extremes in known.items()},
            "maxValues": {name: max(extremes) for name, extremes in known.items()},
            "nullCount": self._nulls,
        }
        return msgspec.json.encode(statistics).decode()
