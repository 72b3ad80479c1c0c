"""The state of one load: the rows of runs, files and loads in memory, updated with each outcome and then committed."""

import itertools
import time
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from operator import attrgetter
from typing import TypeVar

import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from runlake.errors import WarehouseError
from runlake.pipelines.checks.versions import checked_by
from runlake.pipelines.discover.batches import Batch, RunFolder
from runlake.pipelines.extract.registry import FORMATS
from runlake.pipelines.load.changes import count_files, count_runs, list_doubts
from runlake.pipelines.load.doubts import find_doubts
from runlake.pipelines.load.outcome import Outcome
from runlake.pipelines.load.parents import find_parents
from runlake.pipelines.load.run_names import name_runs, with_outdated_names
from runlake.pipelines.load.segment_rows import SegmentRows, read_rows
from runlake.pipelines.model.report import Report
from runlake.pipelines.model.rows import FileRow, Row, RunRow, from_rows, microseconds, to_rows, to_typed_rows
from runlake.pipelines.settings import Settings
from runlake.schemas.stored import CHECKPOINTS, DOUBTS, FILES, INGESTS, PARENTS, RUN_PARTS, RUNS
from runlake.schemas.table import Table
from runlake.schemas.validation import Checked, validate
from runlake.warehouse.storage import parquet
from runlake.warehouse.storage.manifest import DataFile, Snapshot
from runlake.warehouse.storage.upsert import Upsert
from runlake.warehouse.writer import Writer

_Keyed = TypeVar("_Keyed", RunRow, FileRow, Row)
_WARNINGS_SHOWN = 20
_COUNTS = [name for name in INGESTS.names if name in Report.__dataclass_fields__]
_linked_by = attrgetter(
    *("content", "checked_by", "path", "relative", "source_key", "run_folder", "family", "sequence", "superseded"),
    *("forgotten", "corrections", "links_fixed", "merged_into", "duplicate_of", "evidence", "attached", "error"),
    "metadata",
)
"""A segment needs to be linked again only if one of these columns has changed."""


class LoadState:
    def __init__(self, writer: Writer, settings: Settings) -> None:
        self._writer, self.started_at = writer, time.time_ns() // 1000
        self.settings = settings
        self.paths: Sequence[str] = ()
        """The paths that the load was given. A change without paths, such as `forget`, adds no row to `ingests`."""
        self.snapshot = writer.snapshot
        """The warehouse as the load found it, from which workers read history."""
        self._committed: dict[str, RunRow] = {}
        self._committed_published: dict[str, RunRow] = {}
        self._committed_files: dict[str, FileRow] = {}
        self._files_before: dict[str, FileRow | None] = {}
        self._written: list[DataFile] = []
        self._warnings: list[str] = []
        self._errors: list[str] = []
        self._new_doubts: dict[str, Row] = {}
        self._batch_numbers = itertools.count()
        self._is_dirty = False

    @property
    def last_commit(self) -> int:
        return self._writer.snapshot.number

    @cached_property
    def _stored_runs(self) -> pa.Table:
        return parquet.read(self.snapshot, RUNS)

    @cached_property
    def rows(self) -> SegmentRows:
        rows = read_rows(self.snapshot, self._stored_runs)
        self._committed, self._committed_published = rows.before, rows.published_before
        return rows

    @cached_property
    def files(self) -> dict[str, FileRow]:
        self._committed_files = {row.path: row for row in to_typed_rows(parquet.read(self.snapshot, FILES), FileRow)}
        return dict(self._committed_files)

    def new_batch(self, folders: list[RunFolder], snapshot: Snapshot | None = None) -> Batch:
        detached = frozenset(self.rows.detached if folders else ())
        checks = checked_by(self.settings)
        first_revision = self._writer.reserve()
        return Batch(
            snapshot or self.snapshot,
            self.settings,
            first_revision,
            folders,
            detached,
            started_at=self.started_at,
            number=next(self._batch_numbers),
            checked_by=checks,
            reads_logs=bool(self.paths),
        )

    def apply(self, outcome: Outcome) -> None:
        self._written += outcome.written
        self._warnings += outcome.warnings
        self._errors = self._errors or outcome.errors
        for folder in outcome.rows:
            self._is_dirty |= self.rows.apply(folder) or any(map(self._is_unchecked, folder.segments))
        if outcome.dropped:
            self._is_dirty = True
            self.rows.drop(outcome.dropped, (row for folder in outcome.rows for row in folder.segments))
        for path in outcome.gone:
            self._is_dirty |= self.files.pop(path, None) is not None
        for file in outcome.files:
            self._apply_file(file)

    def runs_to_check(self) -> list[RunFolder]:
        """Return a `RunFolder` for each stored run that was checked under other check versions or settings.

        Segments that this load has already read are left out.
        """
        checks = checked_by(self.settings)
        live = self._stored_runs.filter(pc.invert(self._stored_runs["forgotten"]))
        if live["checked_by"].unique().to_pylist() in ([], [checks]):
            return []
        rows = self.rows
        stale = {
            run_id: run
            for run_id, run in rows.published_before.items()
            if run.checked_by != checks and not run.forgotten
        }
        unread: dict[str, list[RunRow]] = {}
        for row in rows.before.values():
            if (run_id := row.merged_into or row.run_id) in stale and row.run_id in rows.segments and not row.forgotten:
                unread.setdefault(run_id, []).extend([] if row.run_id in rows.applied else [row])
        return [RunFolder.to_check(stale[run_id], segments) for run_id, segments in unread.items() if segments]

    def forget(self, run_id: str) -> None:
        for row in self.rows.segments_of([run_id])[run_id]:
            row.forgotten = True
        self._is_dirty = True

    def commit(self, force: bool = False) -> Report:
        """Link and name the changed runs, update doubts and parents, and commit if anything has changed.

        Return what the load has changed so far. Pass `force` after editing `rows` directly, which is not tracked.
        """
        if not (self._is_dirty or force):
            return self._report()
        rows = self.rows
        if changed := self._changed_segments():
            self._link(changed)
        self._name()
        # A finding that names another run is written again if that run has just got its name, or a new one.
        if outdated := with_outdated_names(rows):
            self._link(outdated)
            self._name()
        published = rows.published
        parts, committed = (
            {key: row for key, row in each.items() if row.merged_into} for each in (rows.segments, self._committed)
        )
        upserts = [
            _upsert(RUNS, self._committed_published, published),
            _upsert(RUN_PARTS, committed, parts),
            _upsert(FILES, self._committed_files, self.files),
            *self._doubts(),
            *self._parents(),
        ]
        report = self._report()
        if report.changed and self.paths:
            upserts.append(Upsert(_checked(INGESTS, [self._ingest_row(report)])))
        before = self._writer.snapshot
        try:
            if self._written or any(len(each.rows.data) or each.removed for each in upserts):
                self._writer.commit(self._written, upserts)
        finally:
            # An error can also come after the commit has landed. A retry must then not add the same files again.
            if self._writer.snapshot is not before:
                self._written = []
        self._is_dirty = False
        self._committed = _copied(rows.segments, self._committed)
        self._committed_published = _copied(published, self._committed_published)
        self._committed_files = dict(self.files)
        return report

    def _is_unchecked(self, segment: RunRow) -> bool:
        """Tell whether the segment's composed run needs checking again, after a repair or a change of the checks."""
        run = self.rows.composed.get(segment.merged_into or "")
        return run is not None and not run.is_current(checked_by(self.settings))

    def _changed_segments(self) -> set[str]:
        segments, committed = self.rows.segments, self._committed
        changed = {
            run_id
            for run_id, row in segments.items()
            if run_id not in committed or (row != committed[run_id] and _may_link_otherwise(row, committed[run_id]))
        }
        changed |= {
            run_id
            for run_id in self.rows.applied & segments.keys()
            if segments[run_id].merged_into and self._is_unchecked(segments[run_id])
        }
        return (
            changed
            | (committed.keys() - segments.keys())
            | {key for key, run in self.rows.composed.items() if not run.content}
        )

    def _link(self, changed: set[str]) -> None:
        from runlake.pipelines.load.relinking import groups_to_link, relink

        rows = self.rows
        live = {run_id: row for run_id, row in rows.segments.items() if not row.forgotten}
        batch = self.new_batch([], self._draft())
        groups = groups_to_link(live, self._committed.values(), changed, rows.linked_in, batch)
        done = relink(groups, rows.composed, batch, lambda id: run.run if (run := rows.run_of(id)) else None)
        rows.segments |= (linked := {row.run_id: row for row in done.segments})
        used = {row.merged_into for row in (live | linked).values()}
        rows.composed = {run_id: run for run_id, run in rows.composed.items() if run_id in used}
        rows.composed |= {run.run_id: run for run in done.composed}
        rows.linked_in = {}
        self._written += done.written
        self._warnings += done.warnings

    def _name(self) -> None:
        name_runs(self.rows, self._committed_published)

    def _doubts(self) -> Iterator[Upsert]:
        stored = {row["doubt_id"]: row for row in to_rows(parquet.read(self._writer.snapshot, DOUBTS))}
        found = find_doubts(self.rows, self.files, self.settings, stored)
        self._new_doubts = {key: row for key, row in found.items() if key in self._new_doubts or key not in stored}
        if found != stored:
            yield _upsert(DOUBTS, stored, found)

    def _parents(self) -> Iterator[Upsert]:
        stored = {row["run_id"]: row for row in to_rows(parquet.read(self._writer.snapshot, PARENTS))}
        columns = "revision", "path", "step", "doubt"
        found = find_parents(self.rows, lambda: parquet.read(self._draft(), CHECKPOINTS, columns=columns))
        if found != stored:
            yield _upsert(PARENTS, stored, found)

    def _draft(self) -> Snapshot:
        """Return a snapshot that also lists the files which are written and not yet committed."""
        manifest = self._writer.snapshot.manifest
        return Snapshot(self.snapshot.root, replace(manifest, live=(*manifest.live, *self._written)))

    def _report(self) -> Report:
        report = Report(str(self.snapshot.root), warnings=self._warnings[:_WARNINGS_SHOWN], errors=list(self._errors))
        if "rows" not in self.__dict__:
            # Nothing changed, so two columns of `runs` are all that is needed.
            stored = self._stored_runs
            points = [run["points"] for run in to_rows(stored.select(["points", "forgotten"])) if not run["forgotten"]]
            report.total_runs, report.total_points = len(points), sum(points)
            return report
        count_runs(report, self.rows.published_before, self.rows.published)
        count_files(report, self._files_before, self.files)
        list_doubts(report, self._new_doubts.values(), self.rows.published)
        return report

    def _apply_file(self, row: FileRow) -> None:
        path, known = row.path, self.files.get(row.path)
        # A sidecar that serves many runs is read with each, and is loaded if any used it.
        if path in self._files_before and known and known.status == "loaded":
            return
        self._files_before.setdefault(path, known)
        self._is_dirty |= known is None or known != replace(row, revision=known.revision)
        self.files[path] = row

    def _ingest_row(self, report: Report) -> Row:
        earlier = parquet.read(self.snapshot, INGESTS)
        last_id = pc.max(earlier["ingest_id"]).as_py() or 0
        row = {name: getattr(report, name) for name in _COUNTS} | {
            "ingest_id": last_id + 1,
            "started_at": self.started_at,
            "finished_at": microseconds(time.time()),
            "paths": "\n".join(self.paths),
        }
        # Provisional loads in a row share one row, or `serve` would add tens of thousands a day.
        if self._writer.is_provisional and self.snapshot.manifest.provisional and last_id:
            (last,) = to_rows(earlier.filter(pc.equal(earlier["ingest_id"], last_id)))
            if last["paths"] == row["paths"]:
                return last | {name: last[name] + row[name] for name in _COUNTS} | {"finished_at": row["finished_at"]}
        return row


def _may_link_otherwise(row: RunRow, before: RunRow) -> bool:
    # A tracker's database changes whenever any of its runs does, which is no change to the others.
    has_other_files = (row.digests, row.modified_at) != (before.digests, before.modified_at) and not FORMATS[
        row.format
    ].is_store
    return has_other_files or _linked_by(row) != _linked_by(before)


def _copied(rows: Mapping[str, RunRow], earlier: Mapping[str, RunRow]) -> dict[str, RunRow]:
    """Return a copy of each row, so that later edits do not affect it. Reuse the `earlier` copy of an unchanged row."""
    return {key: earlier[key] if earlier.get(key) == row else replace(row) for key, row in rows.items()}


def _upsert(table: Table, before: Mapping[str, _Keyed], after: Mapping[str, _Keyed]) -> Upsert:
    changed = [row for key, row in after.items() if row != before.get(key)]
    return Upsert(_checked(table, changed), list(before.keys() - after.keys()))


def _checked(table: Table, rows: Sequence[RunRow] | Sequence[FileRow] | Sequence[Row]) -> Checked:
    checked = validate(table, from_rows(table, rows))
    if len(checked.failures):
        failure = checked.failures.slice(0, 1).to_pylist()[0]
        raise WarehouseError(
            f"A row of {table.name} for {failure.get('path')} failed validation ({failure['reason']}), so nothing more "
            "was committed. Please report this. Until it is fixed, leave that path out with --exclude."
        )
    return checked
