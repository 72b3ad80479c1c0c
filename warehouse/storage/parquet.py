"""Writing and reading the warehouse's Parquet files."""

import os
from collections.abc import Collection, Iterator, Sequence
from functools import cache
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from msgspec.structs import replace
from numpy.typing import NDArray

from runlake.schemas.arrow import arrow_schema
from runlake.schemas.migrations import format_version, steps_from
from runlake.schemas.stored import BY_KEY, POINTS, RUN_PARTS, RUNS
from runlake.schemas.table import Table
from runlake.schemas.validation import Checked
from runlake.warehouse.storage.location import DATA, SPARE
from runlake.warehouse.storage.manifest import DamageError, DataFile, Snapshot, any_between, checksum
from runlake.warehouse.storage.store import FileStore, unreadable, writing

MAX_FILE_ROWS = 2_000_000
"""Only a file that holds a single revision is larger. This bounds the memory that a merge takes."""
TINY_ROWS = 64
"""A file of `runs` or `files` with at most this many rows is mostly footer, and is rewritten with each change."""
MIN_GROUP_ROWS = 4096
MAX_GROUP_ROWS = 131_072

# The quickest to write among those that compress well. Other numbers repeat, and zstd alone does best on them.
_POINT_ENCODINGS = {"step": "DELTA_BINARY_PACKED", "wall_time": "DELTA_BINARY_PACKED", "value": "BYTE_STREAM_SPLIT"}
# Short pages compress a sixth worse. Older releases of pyarrow, which MLflow 2 needs, lack the option.
_LONG_PAGES = {"max_rows_per_page": MAX_GROUP_ROWS} if pa.cpp_version_info.major >= 23 else {}


def write(root: FileStore, checked: Checked, appended: bool = False) -> list[DataFile]:
    """Write the rows that passed to new files.

    No reader sees them until they are committed, so this needs no lock. `appended` marks points that extend stored
    revisions.
    """
    return write_rows(root, checked.table, checked.data, appended)


def write_rows(root: FileStore, table: Table, data: pa.Table, appended: bool = False) -> list[DataFile]:
    """Write already validated rows to new, uncommitted files. `appended` marks points that extend stored revisions."""
    if not data.num_rows:
        return []
    with writing(root):
        if table in BY_KEY:
            return [_write_file(root, table, data, [])]
        return [
            replace(_write_file(root, table, part, revisions), appended_to=tuple(revisions) if appended else ())
            for part, revisions in _parts(data)
        ]


def read(
    snapshot: Snapshot, table: Table, revisions: Collection[int] | None = None, columns: Sequence[str] | None = None
) -> pa.Table:
    """Read a table's rows for these `revisions`.

    If that is None, read all rows, including those of revisions that are no longer in use.
    """
    return read_files(snapshot.root, table, snapshot.files(table), revisions, columns)


def read_files(
    root: FileStore,
    table: Table,
    files: Sequence[DataFile],
    revisions: Collection[int] | None = None,
    columns: Sequence[str] | None = None,
) -> pa.Table:
    if parts := list(row_groups(root, table, files, revisions, columns)):
        return pa.concat_tables(parts)
    return arrow_schema(table).empty_table().select(columns or table.names)


def row_groups(
    root: FileStore,
    table: Table,
    files: Sequence[DataFile],
    revisions: Collection[int] | None = None,
    columns: Sequence[str] | None = None,
) -> Iterator[pa.Table]:
    """Yield the rows of `files` one row group at a time, limited to these `revisions` and `columns` if given."""
    wanted = None if revisions is None else sorted(revisions)
    for file in files:
        if wanted is None or file.may_hold(wanted):
            yield from _read_file(root, table, file, wanted, columns or table.names)


def open_checked(root: FileStore, table: Table, file: DataFile) -> pq.ParquetFile:
    """Open a data file, or raise `DamageError` if its size, checksum or columns differ from the manifest's.

    Without this check, a merge could copy damaged rows into a file with a valid checksum.
    """
    path = root.path(file.path)
    try:
        content = root.read(file.path)
    except FileNotFoundError:
        raise DamageError(path, "is missing") from None
    except OSError as error:
        raise unreadable(path, error) from error
    if len(content) != file.size:
        raise DamageError(path, f"is damaged: it has {len(content):,} bytes, not {file.size:,}")
    if checksum(content) != file.checksum:
        raise DamageError(path, "is damaged: it does not match its checksum")
    metadata = pq.read_metadata(pa.BufferReader(content))
    if tuple(metadata.schema.to_arrow_schema().names) != file.columns:
        raise DamageError(path, "does not have the columns that the manifest lists")
    labels = [name for name in _labels(table) if name in file.columns]
    return pq.ParquetFile(pa.BufferReader(content), metadata=metadata, read_dictionary=labels, pre_buffer=False)


def _read_file(
    root: FileStore, table: Table, file: DataFile, wanted: list[int] | None, columns: Sequence[str]
) -> Iterator[pa.Table]:
    source, end = open_checked(root, table, file), 0
    # Not for a whole table, since `pa.array` imports pandas if that is installed.
    value_set = None if wanted is None else pa.array(wanted, pa.int64())
    if file.is_outdated:
        # A migration may need all the rows of a run together, which row groups would split.
        rows = _without_rows(source.read(use_threads=False), file.deleted)
        rows = rows if wanted is None else rows.filter(pc.is_in(rows["revision"], value_set))
        yield _as_declared(table, rows, file.version, tuple(columns))
        return
    present = [name for name in columns if name in file.columns]
    for group in range(source.num_row_groups):
        metadata = source.metadata.row_group(group)
        start, end = end, end + metadata.num_rows
        bounds = None if wanted is None else metadata.column(file.columns.index("revision")).statistics
        if wanted is not None and bounds and not any_between(wanted, bounds.min, bounds.max):
            continue
        rows = source.read_row_group(group, present, use_threads=False)
        if file.deleted:
            rows = _without_rows(rows, [at - start for at in file.deleted if start <= at < end])
        if wanted is not None and not (bounds and bounds.min == bounds.max):
            rows = _where(rows, pc.is_in(rows["revision"], value_set).to_numpy())
        yield _as_declared(table, rows, file.version, tuple(columns))


def _where(rows: pa.Table, mask: NDArray[np.bool_]) -> pa.Table:
    """Filter rows by a mask.

    Return a slice without copying if the selected rows are contiguous, as one run's often are.
    """
    start, count = int(mask.argmax()), int(np.count_nonzero(mask))
    return rows.slice(start, count) if mask[start : start + count].all() else rows.filter(mask)


def _without_rows(rows: pa.Table, positions: Sequence[int]) -> pa.Table:
    kept = np.ones(len(rows), bool)
    kept[list(positions)] = False
    # Given the array itself, pyarrow would import pandas.
    bits = pa.py_buffer(np.packbits(kept, bitorder="little"))
    return rows.filter(pa.Array.from_buffers(pa.bool_(), len(rows), [None, bits]))


def _as_declared(table: Table, rows: pa.Table, version: int, names: tuple[str, ...]) -> pa.Table:
    """Migrate rows from format `version`, and return the columns in `names`, with nulls for any that the rows lack."""
    for step in steps_from(version, table.name):
        rows = step(rows)
    schema, present = _schema_of(table, names), set(rows.column_names)
    columns = [rows[field.name] if field.name in present else pa.nulls(len(rows), field.type) for field in schema]
    return pa.Table.from_arrays(columns, schema=schema)


@cache
def _schema_of(table: Table, names: tuple[str, ...]) -> pa.Schema:
    return pa.schema(map(arrow_schema(table).field, names))


def _parts(data: pa.Table) -> Iterator[tuple[pa.Table, list[int]]]:
    """Split rows into one table for each Parquet file, and yield each with its revisions. A revision is never split."""
    stretches = pc.run_end_encode(data["revision"], run_end_type=pa.int64()).chunks
    revisions, which = np.unique(np.concatenate([each.values for each in stretches]), return_inverse=True)
    if data.num_rows <= MAX_FILE_ROWS:
        yield data, revisions.tolist()
        return
    starts, rows = [0], 0
    lengths = np.concatenate([np.diff(each.run_ends, prepend=0) for each in stretches])
    for at, count in enumerate(np.bincount(which, lengths)):
        if rows and rows + count > MAX_FILE_ROWS:
            starts.append(at)
            rows = 0
        rows += count
    offsets = np.append(0, np.cumsum(lengths))
    for start, end in pairwise([*starts, len(revisions)]):
        # Rows are sorted by revision within each metric, so a file's rows are one slice a metric, and need no copy.
        edges = np.flatnonzero(np.diff((start <= which) & (which < end), prepend=False, append=False))
        slices = [data[first:last] for first, last in offsets[edges].reshape(-1, 2).tolist()]
        yield pa.concat_tables(slices), revisions[start:end].tolist()


def _write_file(root: FileStore, table: Table, data: pa.Table, revisions: list[int]) -> DataFile:
    content = memoryview(_encode(table, data))
    path = f"{DATA}/{table.name}/{os.urandom(12).hex()}.parquet"
    root.write(path, content)
    # Points are useless without their run's row. All kept manifests may share a file this large, so damage to it would
    # leave no commit to go back to. It therefore gets a spare copy.
    if table in (RUNS, RUN_PARTS) and data.num_rows > TINY_ROWS:
        root.write(path + SPARE, content)
    first, last = (revisions[0], revisions[-1]) if revisions else (0, 0)
    stored = table.name, path, data.num_rows, len(content), checksum(content)
    return DataFile(*stored, first, last, len(revisions), version=format_version(), columns=tuple(table.names))


def _encode(table: Table, data: pa.Table) -> pa.Buffer:
    schema = pa.schema([field.with_nullable(table[field.name].nullable) for field in arrow_schema(table)])
    data = pa.Table.from_arrays(data.columns, schema=schema)
    sink = pa.BufferOutputStream()
    with pq.ParquetWriter(
        sink,
        schema,
        compression="zstd",
        compression_level=1,
        # With a dictionary, DuckDB looks up each revision's run once instead of once a row.
        use_dictionary=[*_labels(table), "revision"],
        column_encoding=_POINT_ENCODINGS if table in POINTS else None,
        write_batch_size=MAX_GROUP_ROWS // 2,
        # Never for floats: their statistics leave out NaN, and DuckDB then answers as if there were none.
        write_statistics=list(table.order),
        store_schema=False,
        **_LONG_PAGES,
    ) as writer:
        for group in _cut_into_groups(table, data):
            writer.write_table(group, MAX_GROUP_ROWS)
    return sink.getvalue()


def _cut_into_groups(table: Table, data: pa.Table) -> Iterator[pa.Table]:
    """Split rows into Parquet row groups, preferably where the metric changes, so a query can skip other metrics."""
    cuts = [0]
    if table.order[:2] == ("split", "metric"):
        changes = sorted({*_label_changes(data["split"]), *_label_changes(data["metric"])})
        for start, end in pairwise([*changes, data.num_rows]):
            if end - cuts[-1] >= 2 * MIN_GROUP_ROWS and max(start - cuts[-1], end - start) >= MIN_GROUP_ROWS:
                cuts.append(start)
    for start, end in pairwise([*cuts, data.num_rows]):
        for at in range(start, end, MAX_GROUP_ROWS):
            yield _without_unused_labels(data.slice(at, min(MAX_GROUP_ROWS, end - at)).combine_chunks())


def _label_changes(labels: pa.ChunkedArray) -> Iterator[int]:
    """Yield the index of each row whose label differs from the previous row's."""
    start, previous = 0, None
    for chunk in filter(len, labels.chunks):
        if start and chunk[0].as_py() != previous:
            yield start
        codes = np.asarray(chunk.indices)
        yield from (np.flatnonzero(codes[1:] != codes[:-1]) + start + 1).tolist()
        start, previous = start + len(chunk), chunk[-1].as_py()


def _without_unused_labels(group: pa.Table) -> pa.Table:
    """Drop unused labels from a row group's dictionaries. Parquet would store all labels again in every row group."""
    for at, field in enumerate(group.schema):
        if pa.types.is_dictionary(field.type) and len((labels := group[at].chunk(0)).dictionary) > 64:
            used = labels.indices.dictionary_encode()
            labels = pa.DictionaryArray.from_arrays(used.indices, labels.dictionary.take(used.dictionary))
            group = group.set_column(at, field, labels)
    return group


def _labels(table: Table) -> list[str]:
    return [column.name for column in table.columns if column.type == "label"]
