"""Lay a batch's segments, runs and files out as rows of the stored tables."""

import itertools
import marshal
from collections.abc import Iterable, Sequence
from dataclasses import replace

import msgspec
import numpy as np
import xxhash

from runlake.common.redaction import redact, redact_raw
from runlake.pipelines.checks.curve_statistics import statistics_of
from runlake.pipelines.checks.gpu_use import devices_of, sampled_seconds
from runlake.pipelines.checks.liveness import note_clock, note_growth
from runlake.pipelines.checks.params import param_row
from runlake.pipelines.checks.provenance import columns_of, provenance_of
from runlake.pipelines.checks.registry import run_checks
from runlake.pipelines.checks.summaries import summarise
from runlake.pipelines.checks.totals import counter_rows
from runlake.pipelines.checks.versions import enabled_checks
from runlake.pipelines.discover.batches import Batch, RunFolder
from runlake.pipelines.discover.plan import read_by
from runlake.pipelines.extract.file import File
from runlake.pipelines.extract.registry import FORMATS
from runlake.pipelines.link.compare.samples import with_samples
from runlake.pipelines.load.appending import points_to_append
from runlake.pipelines.load.findings import note_first_seen
from runlake.pipelines.load.outcome import Outcome
from runlake.pipelines.load.segment_points import ValidPoints
from runlake.pipelines.model import point_table, system_metrics
from runlake.pipelines.model.doubts import encode_doubts
from runlake.pipelines.model.rows import UNCHECKED, FileRow, Row, RunRow, from_rows, microseconds, to_rows
from runlake.pipelines.model.segment import Segment
from runlake.pipelines.model.training import Curves, Training, fingerprint, has_known_values
from runlake.pipelines.normalize.path_params import params_of_path
from runlake.schemas.stored import (
    BENCHMARKS,
    CHECKPOINTS,
    FILES,
    FINDINGS,
    METRICS,
    PARAMS,
    POINTS,
    REJECTS,
    RUN_METRICS,
    RUNS,
    SYSTEM_METRICS,
    TOKEN_COUNTERS,
)
from runlake.schemas.table import Table
from runlake.schemas.validation import Checked, require_valid_rows, validate
from runlake.warehouse.storage import parquet


class Tables:
    """The rows that one batch adds. Those of `runs` and `files` go to the committer, in `outcome`."""

    def __init__(self, batch: Batch, valid: ValidPoints | None = None, trainings: Iterable[Training] = ()) -> None:
        """Start the empty tables of a batch.

        To save time, pass the `trainings` that will be added: their curves' statistics are then computed together.
        """
        self.batch = batch
        self._statistics = statistics_of(curve for training in trainings for curve in training.curves.values())
        self.outcome = Outcome(len(batch.folders))
        self._valid = valid or ValidPoints()
        self._valid_revisions: list[int] = []
        self._settings, self._revisions = batch.settings, itertools.count(batch.first_revision + len(self._valid))
        self._points: dict[Table, dict[int, Curves]] = {table: {} for table in POINTS}
        self._gained: dict[Table, dict[int, Curves]] = {table: {} for table in POINTS}
        self._rows: dict[Table, list[Row]] = {
            each: [] for each in (PARAMS, CHECKPOINTS, RUN_METRICS, TOKEN_COUNTERS, FINDINGS, BENCHMARKS)
        }
        self._samples: dict[int, system_metrics.SystemMetrics] = {}
        self._runs: list[RunRow] = []
        self._successors: dict[int, int] = {}
        """For each run with findings, maps its previous revision to its new one."""
        self._rejects: list[Row] = []
        self._new: list[Checked] = []
        self._appended: list[Checked] = []
        self._root, self._snapshot, self._started_at = batch.snapshot.root, batch.snapshot, batch.started_at
        self._checked_by = batch.checked_by
        self._kinds = enabled_checks(batch.settings)

    def add_run(self, run: Segment, before: RunRow | None, same_points: RunRow | None = None) -> RunRow:
        """Summarise and check a run, add its rows unless identical ones are stored, and return its row of `runs`.

        `before` is the run's previous row. `same_points` is a segment whose points equal the run's, if there is one.
        The run then refers to that segment's stored points instead of storing its own.
        """
        return self._add(run, before, same_points, is_checked=True)

    def add_segment(self, segment: Segment) -> RunRow:
        """Add a segment of a composed run. It gets no findings and no `run_metrics`, which only that run shows."""
        return self._add(segment, segment.stored_row, None, is_checked=False)

    def _add(self, run: Segment, before: RunRow | None, same_points: RunRow | None, is_checked: bool) -> RunRow:
        logged, from_path = redact(run.training.params), redact(params_of_path(run.row, self._settings))
        training = replace(run.training, params=from_path | logged)
        failures: list[str] = []
        summary = summarise(training, self._settings, self._statistics)
        provenance = provenance_of(run.row, logged, training.metadata.provenance)
        summary.run["devices"] = summary.run["devices"] or devices_of(training.system_metrics, provenance)
        summary.run["runtime_s"] = summary.run["runtime_s"] or sampled_seconds(training.system_metrics)
        params = [(key, *param_row(value), key not in logged) for key, value in sorted(training.params.items())]
        rows = {
            PARAMS: [dict(zip(("key", "value", "number", "from_path"), param, strict=True)) for param in params],
            CHECKPOINTS: [
                checkpoint._asdict() for checkpoint in sorted(training.checkpoints, key=lambda each: each[:2])
            ],
            RUN_METRICS: sorted(summary.metrics, key=lambda each: (each["split"], each["metric"]))
            if is_checked
            else [],
            TOKEN_COUNTERS: counter_rows(summary.token_counters) if is_checked else [],
            FINDINGS: run_checks(training, summary, self._kinds, failures) if is_checked else [],
        }
        row = msgspec.structs.replace(with_samples(run.row, training), **summary.run, **columns_of(provenance, logged))
        note_clock(row, training, summary.ended_at)
        if before and self.batch.reads_logs:
            note_growth(row, before)
        row.error = redact_raw(None, row.error)
        row.metadata = msgspec.json.encode(training.metadata).decode()
        row.content = _content(training, row.fingerprint, list(rows.values()))
        if same_points:
            row.points_revision, row.appended, row.sources = same_points.revision_of_points, None, same_points.sources
        if row.content != run.row.content or (run.row.shares_points and not same_points):
            row.revision = next(self._revisions)
            if not same_points:
                self._add_points(row, run)
            for table, added in rows.items():
                self._rows[table] += [each | {"revision": row.revision} for each in added]
            if training.system_metrics:
                self._samples[row.revision] = training.system_metrics
            if rows[FINDINGS] and before:
                self._successors[before.revision] = row.revision
        row.checked_by = None if failures else self._checked_by if is_checked else UNCHECKED + self._checked_by
        self._runs.append(row)
        self.outcome.warnings += [
            f"{row.path}: {failure}. The run is loaded without it, and the next load tries it again."
            for failure in failures
        ]
        return row

    def add_files(self, folder: RunFolder, files: Sequence[File]) -> None:
        self.outcome.files += [self._file_row(file) for file in files if file.status != "missing"]
        self.outcome.warnings += [f"{file.path}: {file.warning}." for file in files if file.warning]
        self.outcome.warnings += [f"{file.path}: {unused}." for file in files for unused in file.unused_settings]
        for path in (*folder.gone, *(file.path for file in files if file.status == "missing")):
            if (known := folder.known.get(path)) and known.digest is not None:
                missing = msgspec.structs.replace(known, status="missing", reason=None, signature="")
                self.outcome.files.append(missing)
            else:
                self.outcome.gone.append(path)

    def validate(self) -> None:
        """Check every row against its pandera schema. Rows that fail become rejects of their run's first log file."""
        self._note_first_seen()
        data = {table: point_table.to_table(runs) for table, runs in self._points.items()}
        data |= {table: from_rows(table, rows) for table, rows in self._rows.items()}
        data |= {SYSTEM_METRICS: system_metrics.to_table(self._samples)} if self._samples else {}
        self._new = [validate(table, rows) for table, rows in data.items() if len(rows)]
        self._appended = [validate(table, point_table.to_table(runs)) for table, runs in self._gained.items() if runs]
        for checked in (*self._new, *self._appended):
            self._reject_failures(checked)
        # The committer validates these once they have ids. A faulty one is caught here, where it can fail alone.
        require_valid_rows(RUNS, from_rows(RUNS, self._runs))
        require_valid_rows(FILES, from_rows(FILES, self.outcome.files))
        self._new.append(validate(REJECTS, from_rows(REJECTS, self._rejects)))

    def write(self) -> Outcome:
        """Write the validated rows to Parquet, and return the outcome, which lists the new files."""
        new = [*self._valid.only(self._valid_revisions), *self._new]
        self.outcome.written = [
            *(file for each in new for file in parquet.write(self._root, each)),
            *(file for each in self._appended for file in parquet.write(self._root, each, appended=True)),
        ]
        return self.outcome

    def _note_first_seen(self) -> None:
        stored = to_rows(parquet.read(self._snapshot, FINDINGS, self._successors))
        earlier = (row | {"revision": self._successors[row["revision"]]} for row in stored)
        note_first_seen(self._rows[FINDINGS], earlier, "revision", self._started_at)

    def _add_points(self, row: RunRow, run: Segment) -> None:
        """Queue the run's points for writing: only the new ones if it has grown, or else all under a new revision."""
        if new_points := points_to_append(run, row.points):
            row.points_revision = run.row.revision_of_points
            row.appended, row.sources = new_points.total, new_points.sources
            target, added = self._gained, (new_points.curves, new_points.replaced)
        else:
            row.points_revision = row.appended = row.sources = None
            if (revision := self._valid.revision_of(run.training)) is not None:
                row.revision = revision
                self._valid_revisions.append(revision)
                return
            target, added = self._points, (run.training.curves, run.training.replaced)
        for table, curves in zip(POINTS, added, strict=True):
            if curves:
                target[table][row.revision_of_points] = curves

    def _file_row(self, file: File) -> FileRow:
        revision = next(self._revisions)
        self._rejects += [
            each._asdict() | {"revision": revision, "count": each.times, "raw": redact_raw(each.key, each.raw)}
            for each in file.rejects
        ]
        self._rows[BENCHMARKS] += [each | {"revision": revision} for each in file.scores]
        last_loaded = (file.known.digest, file.known.digest_size) if file.known else (None, None)
        digest, digest_size = (file.digest, file.size) if file.status == "loaded" else last_loaded
        ended_lines = file.known.ends_lines if file.known else None
        format = file.format.name if file.format else None
        earlier = file.known.format if file.known and file.status != "loaded" and digest is not None else None
        # A plug-in can be uninstalled, so keep the name of the format that read the stored points.
        if earlier and any(FORMATS[each].is_plugin for each in (format or earlier, earlier)):
            format = earlier
        return FileRow(
            path=file.path,
            status=file.status,
            format=format,
            reason=redact_raw(None, file.reason),
            repairs=", ".join(file.repairs) or None,
            size=file.listed.size,
            modified_at=microseconds(file.listed.modified),
            rejected=file.rejected,
            revision=revision,
            signature="" if file.retry else file.listed.signature,
            digest=digest,
            digest_size=digest_size,
            ends_lines=file.ends_lines if file.status == "loaded" else ended_lines,
            checksums=file.checksums or (file.known.checksums if file.known else None),
            doubts=encode_doubts(file.doubts),
            read_by=read_by(
                self._settings.for_file(file.path),
                FORMATS.version_for(format if file.status == "loaded" else None, file.path),
            )
            + file.listed.checkpoints,
        )

    def _reject_failures(self, checked: Checked) -> None:
        if not len(checked.failures):
            return
        runs = {revision: row for row in self._runs for revision in (row.revision, row.revision_of_points)}
        files = self.outcome.files
        positions = {row.path: at for at, row in enumerate(files)}
        for failure in to_rows(checked.failures):
            run = runs[failure.pop("revision")]
            run.points -= checked.table is METRICS
            if (at := next((positions[path] for path in run.files if path in positions), None)) is None:
                continue  # The same row of its segment was rejected when that was loaded.
            files[at] = msgspec.structs.replace(files[at], rejected=files[at].rejected + 1)
            reason = f"a row of {checked.table.name} failed validation: {failure.pop('reason')}"
            where = {"revision": files[at].revision, "line": None, "byte_offset": None, "key": failure.get("key")}
            self._rejects.append(where | {"raw": redact_raw(None, str(failure)), "reason": reason, "count": 1})


def _content(run: Training, of_points: int, rows: list[list[Row]]) -> int:
    """Hash a run's points and its `rows` of the other tables, so that an unchanged run is not written again.

    `of_points` is the hash of its curves' steps and values, which is already known.
    """
    digest, origins = xxhash.xxh3_64(), []
    for curves in (run.curves, run.replaced):
        for curve in map(curves.__getitem__, sorted(curves)):
            if has_known_values(curve.epoch):
                digest.update(np.ascontiguousarray(curve.epoch).data)
            if has_known_values(curve.wall_time):
                digest.update(np.rint(curve.wall_time * 1e6).data)
            used = curve.origins if len(curve.origins) == 1 else [curve.origins[at] for at in np.unique(curve.origin)]
            # A tracker's database changes whenever any of its runs does, which is no change to the others.
            origins.append(
                sorted({(each.key, each.reader, 0 if FORMATS[each.format].is_store else each.source) for each in used})
            )
    for gauge in sorted(run.system_metrics):
        digest.update(repr(tuple(gauge)).encode() + b"".join(each.tobytes() for each in run.system_metrics[gauge]))
    # Many times faster than `repr` on floats. Unlike later versions, version 2 gives equal values equal bytes.
    digest.update(marshal.dumps((of_points, fingerprint(run.replaced), rows, origins), 2))
    return digest.intdigest() >> 1
