"""The stages that a batch of run folders goes through on a worker, in order."""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING

import msgspec

from runlake.pipelines.checks.versions import checked_by
from runlake.pipelines.discover.batches import Batch, RunFolder
from runlake.pipelines.discover.sources import prefetching
from runlake.pipelines.extract.file import File
from runlake.pipelines.extract.log import Log
from runlake.pipelines.extract.read import read_files, recording_failure
from runlake.pipelines.load.outcome import Outcome
from runlake.pipelines.load.tables import Tables
from runlake.pipelines.model.formats import DATABASES
from runlake.pipelines.normalize.folder import normalize_logs
from runlake.pipelines.normalize.logged_run import LoggedRun, Sidecar
from runlake.pipelines.reconcile.folder import Run, reconcile_folder
from runlake.pipelines.reconcile.history import read_history
from runlake.pipelines.reconcile.moves import MovedRuns
from runlake.pipelines.reconcile.read_on import is_unchanged, read_on, with_stored_points
from runlake.pipelines.settings import Settings

if TYPE_CHECKING:
    from runlake.pipelines.reconcile.unchanged_runs import Extent, UnchangedRuns


@dataclass
class FolderWork:
    """One run folder, with what each stage has made of it so far."""

    folder: RunFolder
    files: list[File]
    logs: list[Log]
    logged_runs: list[LoggedRun] = field(default_factory=list)
    sidecars: list[Sidecar] = field(default_factory=list)
    runs: list[Run] = field(default_factory=list)
    unchanged: UnchangedRuns | None = None
    """Set if it may hold a tracker's database."""


@dataclass
class BatchWork:
    batch: Batch
    tables: Tables
    folders: list[FolderWork] = field(default_factory=list)
    grown: list[FolderWork] = field(default_factory=list)
    """The folders that were read on from where they were left. They have their runs already."""


def extract(work: BatchWork) -> None:
    batch, touched, grown = work.batch, [], []
    work.folders, work.grown = [], []
    with prefetching(listed for folder in batch.folders for listed in folder.listed):
        for folder in batch.folders:
            files = _files(folder, batch.settings)
            if files and not folder.gone and all(is_unchanged(file, batch) for file in files):
                touched += [
                    msgspec.structs.replace(folder.known[each.path], signature=each.signature) for each in folder.listed
                ]
            elif found := read_on(folder, _files(folder, batch.settings), batch):
                grown.append(found)
            else:
                work.folders.append(_read_whole(folder, files, batch))
        for each, runs in zip(grown, with_stored_points(grown, batch.snapshot), strict=True):
            if runs is None:
                work.folders.append(_read_whole(each.folder, _files(each.folder, batch.settings), batch))
            else:
                work.grown.append(FolderWork(each.folder, each.files, [], runs=runs))
    work.tables.outcome.files = touched
    work.tables.outcome.errors = [file.outage for each in work.folders for file in each.files if file.outage][:1]


def normalize(work: BatchWork) -> None:
    for at, each in enumerate(work.folders):
        if not _normalize(each, work.batch.settings):
            each = work.folders[at] = _with_databases(each.folder, work.batch, "all runs")
            _normalize(each, work.batch.settings)
        if each.unchanged:
            each.folder, renewed = each.unchanged.rest()
            work.tables.outcome.runs += renewed


def reconcile(work: BatchWork) -> None:
    batch = work.batch
    moved_runs = MovedRuns(batch.snapshot, batch.detached, batch.settings)
    history = iter(read_history(batch.snapshot, [row for each in work.folders for row in each.folder.runs]))
    for each in work.folders:
        stored = list(itertools.islice(history, len(each.folder.runs)))
        if each.folder.is_only_checked:
            each.runs = [Run.since(run, run.row, run.training) for run in stored]
            continue
        covered = each.unchanged.as_covered(stored) if each.unchanged else stored
        each.runs, absorbed = reconcile_folder(
            each.folder, each.files, each.logged_runs, each.sidecars, covered, moved_runs
        )
        if each.unchanged:
            each.runs = [*each.unchanged.since(stored, each.runs), *each.unchanged.grown]
        work.tables.outcome.absorbed += absorbed


def check(work: BatchWork) -> None:
    for each in (*work.folders, *work.grown):
        files = {file.path: file for file in each.files}
        for run in each.runs:
            main = files.get(run.row.files[0])
            with recording_failure([main]) if main else nullcontext():
                work.tables.add_run(run)
        work.tables.add_files(each.folder, each.files)
    work.folders, work.grown = [], []


def validate(work: BatchWork) -> None:
    work.tables.validate()


def load(work: BatchWork) -> None:
    """Write the batch's Parquet. It has no part in the warehouse until the committer names it in a manifest."""
    work.tables.write()


def process_batch(batch: Batch, run_stage: Callable[[str, Callable[[], None]], None] | None = None) -> Outcome:
    """`run_stage` is given each stage's name and a call of it, to run as a Prefect task."""
    work = BatchWork(batch, Tables(batch))
    for stage in (extract, normalize, reconcile, check, validate, load):
        if run_stage:
            run_stage(stage.__name__, partial(stage, work))
        else:
            stage(work)
    return work.tables.outcome


def _files(folder: RunFolder, settings: Settings) -> list[File]:
    return [File(each, settings.for_file(each.path), folder.known.get(each.path)) for each in folder.listed]


def _read_whole(folder: RunFolder, files: list[File], batch: Batch) -> FolderWork:
    if any(re.search(DATABASES, file.path) for file in files):
        return _with_databases(folder, batch, "new rows")
    return FolderWork(folder, files, read_files(files))


def _with_databases(folder: RunFolder, batch: Batch, extent: Extent) -> FolderWork:
    from runlake.pipelines.reconcile.unchanged_runs import UnchangedRuns

    unchanged = UnchangedRuns(folder, batch, checked_by(batch.settings), extent)
    if (logs := unchanged.read_on(read_files(unchanged.files))) is None:
        return _with_databases(folder, batch, "changed runs")
    return FolderWork(folder, unchanged.files, logs, unchanged=unchanged)


def _normalize(work: FolderWork, settings: Settings) -> bool:
    """False if runs of a database were skipped that turn out to be needed."""
    work.logged_runs, work.sidecars = normalize_logs(work.logs, settings)
    work.logs = []
    return not work.unchanged or work.unchanged.gather(work.logged_runs, work.sidecars)
