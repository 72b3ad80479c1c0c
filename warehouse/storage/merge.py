"""Merging small and mostly dead files, a little at each commit.

A row is written again only when its file at least doubles, or when over half of the file's rows are dead. So the
work stays within a small multiple of what was loaded. Only neighbours merge, which keeps revision ranges apart.
Files of appended points merge only with each other.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace
from numpy.typing import NDArray

from runlake.schemas.arrow import sort_rows
from runlake.schemas.stored import METRICS, SUMMARIES
from runlake.schemas.table import Table
from runlake.warehouse.storage import parquet
from runlake.warehouse.storage.manifest import DamageError, DataFile
from runlake.warehouse.storage.store import FileStore

FAN_IN = 4
"""The fewest files that are worth merging."""
TINY_ROWS = 4096
"""Smaller files count as this large, since opening them costs a query more than reading them."""
SETTLED_ROWS = 250_000
"""A file with this many live rows is left alone."""
MERGE_ROWS = 1_000_000
"""The most rows of one merge. A commit starts no further merge of a table once it has written as many."""
ROWS_PER_IDLE_COMMIT = 32_768
"""A merge waits one commit for every so many of its rows, since runs that changed lately tend to change again."""


@dataclass(frozen=True)
class LiveRevisions:
    """The current revisions of the runs or files, in order, and how many points each began with."""

    revisions: NDArray[np.int64]
    points: NDArray[np.int64]

    @staticmethod
    def of(revisions: NDArray[np.int64], points: NDArray[np.int64]) -> "LiveRevisions":
        order = np.argsort(revisions)
        return LiveRevisions(revisions[order], points[order])

    def within(self, file: DataFile) -> NDArray[np.int64]:
        """Return the indexes into `revisions` of the revisions that may have rows in `file`."""
        between = np.arange(*np.searchsorted(self.revisions, (file.first_revision, file.last_revision + 1)))
        return between[np.isin(self.revisions[between], file.appended_to)] if file.appended_to else between

    def live_rows(self, file: DataFile) -> int:
        """Estimate how many of the file's rows belong to a live revision. The result is 0 only if none does."""
        points = self.points[self.within(file)]
        if not len(points):
            return 0
        is_counted = file.table == METRICS.name and not file.appended_to
        rows = int(points.sum()) if is_counted else file.rows * len(points) // file.revisions
        return min(max(rows, 1), file.rows)


def revisions_of_points(runs: pa.Table) -> pa.ChunkedArray:
    """Return the revision under which each run's points are stored. A run that has only grown keeps an earlier one."""
    return pc.coalesce(runs["points_revision"], runs["revision"])


def compact(
    root: FileStore,
    table: Table,
    files: Sequence[DataFile],
    live: LiveRevisions,
    commit: int,
    notify: Callable[[str], None],
) -> list[DataFile]:
    """Merge a table's small or mostly dead files, drop the wholly dead ones, and return the new list of files.

    A row is dead if its revision is not `live`. `files` must be in the order of `Snapshot.files`. `commit` is the
    number of the commit being made. A damaged file is left as it is, and reported to `notify`.
    """
    live_rows = {file: rows for file in files if (rows := live.live_rows(file))}
    kept = list(live_rows)
    # In a bucket, `runlake runs` makes one request for each file of a summary table, so those merge at once.
    now = math.inf if root.is_remote and table in SUMMARIES else commit
    for appended in False, True:
        alike = [file for file in live_rows if bool(file.appended_to) == appended]
        for group in plan(alike, [live_rows[file] for file in alike], now):
            revisions = {int(revision) for file in group for revision in live.revisions[live.within(file)]}
            try:
                rows = sort_rows(table, parquet.read_files(root, table, group, revisions))
            except DamageError as error:
                notify(str(error))
                continue
            idle_since = max(file.commit for file in group)
            kept = [file for file in kept if file not in group]
            kept += [replace(file, commit=idle_since) for file in parquet.write_rows(root, table, rows, appended)]
    return kept


def plan(files: Sequence[DataFile], live_rows: Sequence[int], commit: float) -> Iterator[Sequence[DataFile]]:
    """Yield the groups of adjacent files to rewrite as one file each, up to the row budget of one commit.

    `live_rows` counts each file's rows that are still in use. `commit` is the number of the commit being made: a large
    merge waits until its files are some commits old, unless `commit` is infinite.
    """
    start, budget = 0, MERGE_ROWS
    while start < len(files) and budget > 0:
        count = _mergeable(files[start:], live_rows[start:], commit)
        if not count and 2 * live_rows[start] < files[start].rows:
            count = 1
        if count:
            yield files[start : start + count]
            budget -= sum(live_rows[start : start + count])
        start += count or 1


def _mergeable(files: Sequence[DataFile], live_rows: Sequence[int], commit: float) -> int:
    """Return how many files from the start of `files` are worth merging into one, or 0 if no merge is due.

    `live_rows` and `commit` are as for `plan`.
    """
    best = total = weight = heaviest = newest = 0
    for count, (file, rows) in enumerate(zip(files, live_rows, strict=True), 1):
        total, newest = total + rows, max(newest, file.commit)
        if rows >= SETTLED_ROWS or total > MERGE_ROWS or total // ROWS_PER_IDLE_COMMIT > commit - newest:
            break
        weight, heaviest = weight + max(rows, TINY_ROWS), max(heaviest, rows, TINY_ROWS)
        if count >= FAN_IN and 2 * heaviest <= weight:
            best = count
    return best
