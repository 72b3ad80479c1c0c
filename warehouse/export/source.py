"""A snapshot's published rows, a few runs or files at a time, so that memory does not grow with the warehouse."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import duckdb
import pyarrow as pa
from msgspec.structs import replace

from runlake.schemas import stored
from runlake.schemas.published import PUBLISHED
from runlake.schemas.table import Column, Table
from runlake.warehouse.query.connection import open_duckdb
from runlake.warehouse.query.definitions import for_snapshot, identifier, literal
from runlake.warehouse.storage.manifest import Snapshot

BATCH_POINTS = 1_000_000
BATCH_PARENTS = 5_000
CHUNK_ROWS = 131_072

Expression = Callable[[Column], str]
"""Gives the SQL that a column is selected with."""


@dataclass(frozen=True)
class TableGroup:
    """Published tables that are exported together. Each row belongs to a row of `parent`, and changes only with it."""

    name: str
    parent: Table
    tables: tuple[Table, ...]
    depends_on: Sequence[str]
    """The columns of `parent` that tell when the rows have changed."""
    revisions: str = "[0]"
    points: str = "0"
    source: str = ""
    """A query for the parent's rows, if they are not simply those of a stored table."""
    reads_all_files: bool = False
    """Whether its rows depend on other revisions than the parent's own."""

    @property
    def key(self) -> Column:
        return self.parent[self.parent.key[0]]


class ParentRow(NamedTuple):
    """A run, file or load: the unit in which rows are exported and replaced."""

    id: str
    exported_id: str
    """The id as it is written to the destination."""
    version: str
    revisions: list[int]
    points: int


def _tables(*names: str) -> tuple[Table, ...]:
    return tuple(PUBLISHED[name] for name in names)


def _by_content(name: str, parent: Table) -> TableGroup:
    """Make the group for a small table whose rows can change without their parent, and so are hashed themselves.

    `parent` is the table, such as `runs`, that each of its rows belongs to.
    """
    key = parent.key[0]
    source = f"select {key}, list(found order by found) as content from published.{name} as found group by {key}"
    return TableGroup(name, parent, _tables(name), ("content",), source=source, reads_all_files=True)


_BY_CONTENT = (
    _by_content("tags", stored.RUNS),
    _by_content("provenance", stored.RUNS),
    _by_content("findings", stored.RUNS),
    _by_content("doubts", stored.FILES),
    _by_content("benchmarks", stored.FILES),
)
# A run's row changes more often than its points, as when its log is touched or copied.
_RUNS = TableGroup(
    "runs",
    stored.RUNS,
    _tables("runs", "run_files", "hyperparameters"),
    (*PUBLISHED["runs"].names, *PUBLISHED["hyperparameters"].names, "files"),
    source="""select * from published.runs as runs join published.hyperparameters as settings using (run_id, run)
        join (select run_id, files from stored.runs) as origins using (run_id)""",
)
POINTS = TableGroup(
    "points",
    stored.RUNS,
    tuple(
        table
        for table in PUBLISHED.values()
        if "run_id" in table.names and not any(table in group.tables for group in (_RUNS, *_BY_CONTENT))
    ),
    depends_on=("revision", "content", "run", "step_unit"),
    revisions="[coalesce(points_revision, revision), revision]",
    points="points",
)
GROUPS = (
    _RUNS,
    POINTS,
    *_BY_CONTENT,
    TableGroup("files", stored.FILES, _tables("files", "rejects"), stored.FILES.names, revisions="[revision]"),
    TableGroup("ingests", stored.INGESTS, _tables("ingests"), stored.INGESTS.names),
)


def quoted_name(column: Column) -> str:
    return identifier(column.name)


def open_with_limits(snapshot: Snapshot | None = None) -> duckdb.DuckDBPyConnection:
    """Open a DuckDB connection that spills to disk past 1 GB, with few threads since each needs part of that."""
    return open_duckdb(snapshot).execute(
        "set memory_limit = '1GB'; set threads = least(current_setting('threads'), 4); set enable_progress_bar = false"
    )


class SnapshotReader:
    """Reads a snapshot for the length of a `with` block."""

    def __init__(self, snapshot: Snapshot, expression: Expression = quoted_name) -> None:
        self._snapshot, self._expression = snapshot, expression

    def __enter__(self) -> Self:
        self._connection = open_with_limits(self._snapshot)
        return self

    def __exit__(self, *_: object) -> None:
        self._connection.close()

    def parents(self, group: TableGroup) -> list[ParentRow]:
        """Return the runs, files or loads that the group's rows belong to.

        They are sorted by revision like the data files, so that a batch reads few files.
        """
        columns = ", ".join(map(identifier, group.depends_on))
        live = "where not forgotten" if group.parent is stored.RUNS else ""
        source = group.source or f"select * from stored.{group.parent.name} {live}"
        rows = self._connection.execute(
            f"select {quoted_name(group.key)}::varchar, ({self._expression(group.key)})::varchar,"
            f" md5(to_json(row({columns}))), {group.revisions}, {group.points}"
            f" from ({for_snapshot(self._snapshot, source)})"
        ).fetchall()
        return sorted(map(ParentRow._make, rows), key=lambda parent: parent.revisions)

    def rows(self, group: TableGroup, parents: Sequence[ParentRow]) -> Iterator[tuple[Table, pa.RecordBatchReader]]:
        """Yield a table and a stream of its rows for each batch of `parents`.

        Consume each stream before the next. `parents` are the runs, files or loads whose rows are wanted.
        """
        for batch in batches(parents):
            ids = ", ".join(literal(parent.id) for parent in batch)
            snapshot = self._pruned(sorted(revision for parent in batch for revision in parent.revisions))
            for table in group.tables:
                self._define(table, self._snapshot if group.reads_all_files else snapshot)
                columns = ", ".join(f"{self._expression(each)} as {quoted_name(each)}" for each in table.columns)
                order = ", ".join(map(identifier, table.key or table.names))
                selected = self._connection.sql(
                    f"select {columns} from {table.name}"
                    f" where {table.name}.{quoted_name(group.key)} in ({ids}) order by {order}"
                )
                yield table, selected.to_arrow_reader(CHUNK_ROWS)

    def all_rows(self) -> Iterator[tuple[Table, pa.RecordBatchReader]]:
        for group in GROUPS:
            yield from self.rows(group, self.parents(group))

    def totals(self) -> tuple[int, int]:
        """Return the number of runs and the number of points in the snapshot."""
        runs = self.parents(POINTS)
        return len(runs), sum(run.points for run in runs)

    def _define(self, table: Table, snapshot: Snapshot) -> None:
        self._connection.execute(
            for_snapshot(snapshot, f"create or replace view {table.name} as published.{table.name}")
        )

    def _pruned(self, revisions: Sequence[int]) -> Snapshot:
        """Return the snapshot without the files that hold none of these sorted revisions."""
        manifest = self._snapshot.manifest
        live = tuple(file for file in manifest.live if file.may_hold(revisions))
        return Snapshot(self._snapshot.root, replace(manifest, live=live))


def batches(parents: Sequence[ParentRow]) -> Iterator[list[ParentRow]]:
    batch: list[ParentRow] = []
    points = 0
    for parent in parents:
        if batch and (points + parent.points > BATCH_POINTS or len(batch) == BATCH_PARENTS):
            yield batch
            batch, points = [], 0
        batch.append(parent)
        points += parent.points
    if batch:
        yield batch
