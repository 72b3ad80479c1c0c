"""The state of one load: `runs`, `files` and `ingests` in memory, updated with each outcome and then committed."""

import itertools
import time
from collections.abc import Mapping, Sequence
from functools import cached_property
from operator import attrgetter
from typing import TypeVar

import pyarrow as pa
import pyarrow.compute as pc
import xxhash
from msgspec.structs import replace

from runlake.errors import WarehouseError
from runlake.pipelines.discover.batches import Batch
from runlake.pipelines.load.changes import count_files, count_runs
from runlake.pipelines.load.outcome import Outcome
from runlake.pipelines.load.run_names import name_runs
from runlake.pipelines.model.report import Report
from runlake.pipelines.model.rows import (
    FileRow,
    Row,
    RunRow,
    SourceKey,
    from_rows,
    microseconds,
    to_rows,
    to_typed_rows,
)
from runlake.pipelines.settings import Settings
from runlake.schemas.stored import FILES, INGESTS, RUN_PARTS, RUNS
from runlake.schemas.table import Table
from runlake.schemas.validation import Checked, validate
from runlake.warehouse.storage import parquet
from runlake.warehouse.storage.manifest import DataFile, Snapshot
from runlake.warehouse.storage.upsert import Upsert
from runlake.warehouse.writer import Writer

_Keyed = TypeVar("_Keyed", RunRow, FileRow)
_WARNINGS_SHOWN = 20
_COUNTS = [name for name in INGESTS.names if name in Report.__dataclass_fields__]
_OWN = ("run", "stem", "number", "duplicate_of", "merged_into", "evidence", "aliases", "former_paths")
"""The columns that the committer fills, whatever a worker says."""
_own = attrgetter(*_OWN)
_naming = attrgetter("stem", "number", "source_key", "superseded", "forgotten")
_compared = attrgetter("content", "checked_by", "run", "path", "source_key", "superseded", "forgotten", "digests")
"""When none of these has changed, a run relates to the others as it did."""


class LoadState:
    def __init__(self, writer: Writer, settings: Settings) -> None:
        self._writer, self.started_at = writer, time.time_ns() // 1000
        self.settings = settings
        self.paths: Sequence[str] = ()
        """What the load was given. Without any, as in `forget`, it gets no row in `ingests`."""
        self.snapshot = writer.snapshot
        """The warehouse as the load found it, from which workers read history."""
        self.detached: set[str] = set()
        self._moved: set[str] = set()
        self._runs_before: dict[str, RunRow] = {}
        self._published_before: dict[str, RunRow] = {}
        self._committed: dict[str, RunRow] = {}
        self._committed_published: dict[str, RunRow] = {}
        self._committed_files: dict[str, FileRow] = {}
        self._merged: dict[str, RunRow] = {}
        self._files_before: dict[str, FileRow | None] = {}
        self._written: list[DataFile] = []
        self._warnings: list[str] = []
        self._errors: list[str] = []
        self._applied: set[str] = set()
        self._left_alone: set[str] = set()
        self._is_dirty = False

    @cached_property
    def _stored_runs(self) -> pa.Table:
        return parquet.read(self.snapshot, RUNS)

    @cached_property
    def runs(self) -> dict[str, RunRow]:
        """As their own folders gave them: a run that is made of parts is here as those parts."""
        self._published_before = {row.run_id: row for row in to_typed_rows(self._stored_runs, RunRow)}
        self._committed_published = self._published_before
        self._merged = {run_id: row for run_id, row in self._published_before.items() if row.merged_into}
        parts = to_typed_rows(parquet.read(self.snapshot, RUN_PARTS), RunRow)
        self._committed = self._runs_before = self._published_before | {row.run_id: row for row in parts}
        return {run_id: replace(row) for run_id, row in self._runs_before.items()}

    @property
    def published(self) -> dict[str, RunRow]:
        return {run_id: row for run_id, row in self.runs.items() if not row.merged_into} | self._merged

    @cached_property
    def files(self) -> dict[str, FileRow]:
        self._committed_files = {row.path: row for row in to_typed_rows(parquet.read(self.snapshot, FILES), FileRow)}
        return dict(self._committed_files)

    def apply(self, outcome: Outcome) -> None:
        self._written += outcome.written
        self._warnings += outcome.warnings
        self._errors = self._errors or outcome.errors
        absorbed = [self.runs.pop(run_id) for run_id in outcome.absorbed if run_id in self.runs]
        applied = [row for row in map(self._apply_run, outcome.runs) if row]
        if absorbed:
            self._is_dirty = True
            _pass_on_names(absorbed, applied)
        for path in outcome.gone:
            self._is_dirty |= self.files.pop(path, None) is not None
        for file in outcome.files:
            self._apply_file(file)

    def runs_not_checked_by(self, checks: str) -> list[RunRow]:
        """The stored runs that other checks or settings summarised, and that this load has not read."""
        if self._stored_runs.filter(pc.invert(self._stored_runs["forgotten"]))["checked_by"].unique().to_pylist() in (
            [],
            [checks],
        ):
            return []
        from runlake.pipelines.reconcile.evidence.twins import run_setting

        stale = (run for run in self.runs.values() if run.checked_by != checks and not run.forgotten)
        unread = [run for run in stale if run.run_id not in self._applied]
        # An upgrade leaves history whose logs are gone as it is, unless it was merged before or a setting asks.
        self._left_alone = {
            run.run_id for run in unread if not (run.merged_into or run.evidence or run_setting(run, self.settings).run)
        }
        return unread

    def forget(self, run_id: str) -> None:
        for each in [each for each in self.runs.values() if run_id in (each.run_id, each.merged_into)]:
            each.forgotten = True
        self._is_dirty = True

    def commit(self) -> None:
        if not self._is_dirty:
            return
        if self._may_need_names():
            name_runs([run for run in self.runs.values() if not run.forgotten])
        self._merge_runs()
        published, parts = self.published, {run_id: run for run_id, run in self.runs.items() if run.merged_into}
        committed_parts = {run_id: run for run_id, run in self._committed.items() if run.merged_into}
        upserts = [
            _upsert(RUNS, self._committed_published, published),
            _upsert(RUN_PARTS, committed_parts, parts),
            _upsert(FILES, self._committed_files, self.files),
        ]
        report = self.report()
        if report.changed and self.paths:
            upserts.append(Upsert(_checked(INGESTS, [self._ingest_row(report)])))
        self._writer.commit(self._written, upserts)
        self._written, self._is_dirty = [], False
        self._committed = _copied(self.runs, self._committed)
        self._committed_published = _copied(published, self._committed_published)
        self._committed_files = dict(self.files)

    def _may_need_names(self) -> bool:
        changed = [run for run_id, run in self.runs.items() if run != self._committed.get(run_id)]
        is_same = (
            run.run_id in self._committed and _naming(run) == _naming(self._committed[run.run_id]) for run in changed
        )
        return len(self.runs) != len(self._committed) or not all(is_same)

    def _merge_runs(self) -> None:
        runs, committed = self.runs, self._committed
        changed = {
            run_id
            for run_id, run in runs.items()
            if run_id not in committed
            or (run != committed[run_id] and (run.merged_into or _compared(run) != _compared(committed[run_id])))
        }
        changed -= self._left_alone
        # A repair clears the `content` of a run that lost rows.
        changed |= (committed.keys() - runs.keys()) | {run.run_id for run in self._merged.values() if not run.content}
        if not changed:
            return
        from runlake.pipelines.load.merging import Merging

        manifest = self._writer.snapshot.manifest
        draft = Snapshot(self.snapshot.root, replace(manifest, live=(*manifest.live, *self._written)))
        batch = Batch(draft, self.settings, self._writer.reserve(), [], started_at=self.started_at)
        merging = Merging(batch, runs, self._merged, committed)
        merging.update(changed)
        self._written += merging.written
        self._warnings += merging.warnings

    def report(self) -> Report:
        report = Report(str(self.snapshot.root), warnings=self._warnings[:_WARNINGS_SHOWN], errors=list(self._errors))
        if "runs" not in self.__dict__:
            # Nothing changed, so two columns of `runs` are all that is needed.
            stored = self._stored_runs
            points = [run["points"] for run in to_rows(stored.select(["points", "forgotten"])) if not run["forgotten"]]
            report.total_runs, report.total_points = len(points), sum(points)
            return report
        count_runs(report, self._published_before, self.published)
        count_files(report, self._files_before, self.files)
        return report

    def _apply_file(self, row: FileRow) -> None:
        path, known = row.path, self.files.get(row.path)
        # A sidecar that serves many runs is read with each, and is loaded if any used it.
        if path in self._files_before and known and known.status == "loaded":
            return
        self._files_before.setdefault(path, known)
        self._is_dirty |= known is None or known != replace(row, revision=known.revision)
        self.files[path] = row

    def _apply_run(self, row: RunRow) -> RunRow | None:
        known = self.runs.get(row.run_id)
        if row.run_id in self._moved:
            if not row.attached:
                return None  # The run's old folder reports that the run moved away.
            known = None  # A second copy of a run that has moved is a run of its own.
        if known is None:
            row = replace(row, run_id=self._new_run_id(row), **dict(zip(_OWN, _own(RunRow()), strict=True)))
        else:
            row = replace(row, **dict(zip(_OWN, _own(known), strict=True)))
            from runlake.pipelines.checks.liveness import note_growth

            note_growth(row, known)
            if row.source_key != known.source_key:
                self._move(known, row)
            if row.source_key != known.source_key or row.relative != known.relative:
                row.stem = ""
        if not row.attached:
            self.detached.add(row.run_id)
        self._is_dirty |= row != known
        self.runs[row.run_id] = row
        self._applied.add(row.run_id)
        return row

    def _move(self, known: RunRow, row: RunRow) -> None:
        """A moved run takes along the runs that it superseded, whose logs are gone."""
        self._moved.add(row.run_id)
        # Benchmarks go on naming the run by where it was.
        row.former_paths = sorted({*(known.former_paths or ()), known.path} - {row.path}) or None
        before = self._runs_before[row.run_id]
        row.number = before.number
        if before.superseded or before.format != row.format:
            return
        for run_id in self._superseded_without_logs.get(known.source_key, ()):
            if run_id in self.runs and run_id not in self._moved:
                self._moved.add(run_id)
                names = ("root", "path", "log_dir", "part", "relative", "former_paths")
                location = {name: getattr(row, name) for name in names}
                self.runs[run_id] = replace(self.runs[run_id], stem="", **location)

    @cached_property
    def _superseded_without_logs(self) -> dict[SourceKey, list[str]]:
        by_source: dict[SourceKey, list[str]] = {}
        for run_id, run in self._runs_before.items():
            if run.superseded and not run.attached and not run.forgotten:
                by_source.setdefault(run.source_key, []).append(run_id)
        return by_source

    def _new_run_id(self, row: RunRow) -> str:
        seeds = (repr((tuple(row.source_key), row.first_entry_hash, ordinal)).encode() for ordinal in itertools.count())
        return next(run_id for seed in seeds if (run_id := xxhash.xxh3_64_hexdigest(seed)) not in self.runs)

    def _ingest_row(self, report: Report) -> Row:
        earlier = parquet.read(self.snapshot, INGESTS, columns=INGESTS.key)[0]
        return {name: getattr(report, name) for name in _COUNTS} | {
            "ingest_id": (pc.max(earlier).as_py() or 0) + 1,
            "started_at": self.started_at,
            "finished_at": microseconds(time.time()),
            "paths": "\n".join(self.paths),
        }


def _pass_on_names(absorbed: Sequence[RunRow], runs: Sequence[RunRow]) -> None:
    """The name and id of a run that became part of another go on finding it."""
    by_file = {path: run for run in runs for path in run.files}
    for old in absorbed:
        if heir := by_file.get(old.files[0]):
            heir.aliases = sorted({*(heir.aliases or ()), *(old.aliases or ()), old.run, old.run_id})


def _copied(runs: Mapping[str, RunRow], earlier: Mapping[str, RunRow]) -> dict[str, RunRow]:
    """Rows that later changes to `runs` leave alone. Most are among the `earlier` copies."""
    return {key: earlier[key] if earlier.get(key) == row else replace(row) for key, row in runs.items()}


def _upsert(table: Table, before: Mapping[str, _Keyed], after: Mapping[str, _Keyed]) -> Upsert:
    changed = [row for key, row in after.items() if row != before.get(key)]
    return Upsert(_checked(table, changed), list(before.keys() - after.keys()))


def _checked(table: Table, rows: Sequence[RunRow] | Sequence[FileRow] | Sequence[Row]) -> Checked:
    checked = validate(table, from_rows(table, rows))
    if len(checked.failures):
        failure = checked.failures.slice(0, 1).to_pylist()[0]
        raise WarehouseError(
            f"A row of {table.name} for {failure.get('path')} failed validation ({failure['reason']}), so nothing more "
            "was committed. Please report this. Until it is mended, leave that path out with --exclude."
        )
    return checked
