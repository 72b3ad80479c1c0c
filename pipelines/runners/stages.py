"""The stages that a batch of run folders goes through on a worker. Each takes what the one before it returned."""

from __future__ import annotations

import itertools
import re
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Generic, TypeVar

import msgspec

from runlake.pipelines.attach.folder import attach
from runlake.pipelines.discover.batches import Batch, RunFolder
from runlake.pipelines.discover.sources import prefetching
from runlake.pipelines.doubts.folder import raise_doubts
from runlake.pipelines.extract.file import File
from runlake.pipelines.extract.log import Log
from runlake.pipelines.extract.read import read_files, recording_failure
from runlake.pipelines.extract.registry import FORMATS
from runlake.pipelines.history.changes import is_unchanged
from runlake.pipelines.history.identify import identify
from runlake.pipelines.history.moves import MovedSegments
from runlake.pipelines.history.read_on import read_on, with_new_points
from runlake.pipelines.history.renewal import renew
from runlake.pipelines.history.stored import read_segments
from runlake.pipelines.link.candidates import stored_links
from runlake.pipelines.link.linker import link_folder
from runlake.pipelines.link.run import LinkedRun
from runlake.pipelines.load.outcome import FolderRows, Outcome
from runlake.pipelines.load.runs import StoredRuns, add_composed, read_composed
from runlake.pipelines.load.segment_points import ValidPoints, validate_segments
from runlake.pipelines.load.tables import Tables
from runlake.pipelines.model.formats import DATABASES
from runlake.pipelines.model.rows import FileRow, RunRow
from runlake.pipelines.model.segment import Segment
from runlake.pipelines.normalize.folder import Sidecar, normalize_logs
from runlake.pipelines.settings import Settings

if TYPE_CHECKING:
    from runlake.pipelines.history.unchanged_runs import Extent, UnchangedRuns

T = TypeVar("T")


@dataclass(frozen=True)
class FolderLogs:
    folder: RunFolder
    files: list[File]
    logs: list[Log]
    grown: list[Segment] | None = None
    """All the folder's segments, if only the new ends of its long logs were read. `logs` is then empty."""
    database: UnchangedRuns | None = None
    """Set if the folder may hold a tracker's database, whose unchanged runs need not be read."""


@dataclass(frozen=True)
class FolderSegments:
    folder: RunFolder
    files: list[File]
    segments: list[Segment]
    """The segments that the folder's files hold now, before they are reconciled with the stored ones."""
    sidecars: list[Sidecar]
    grown: list[Segment] | None = None
    database: UnchangedRuns | None = None


@dataclass(frozen=True)
class FolderRuns:
    folder: RunFolder
    files: list[File]
    runs: list[LinkedRun]
    composed: StoredRuns
    dropped: Sequence[str] = ()
    untouched: Sequence[RunRow] = ()
    """The rows of a database's runs that were not read, since they have not changed."""


@dataclass(frozen=True)
class Staged(Generic[T]):
    """What a stage has made of the folders of a batch."""

    batch: Batch
    folders: list[T]
    touched: Sequence[FileRow] = ()
    """The updated rows of the files in folders where only timestamps have changed, and no content."""
    valid: ValidPoints = ValidPoints()  # noqa: RUF009


def extract(batch: Batch) -> Staged[FolderLogs]:
    """Read the batch's logs. Skip folders whose content is unchanged, and if possible read only a log's new end."""
    folders, touched, growing = [], [], []
    with prefetching(listed for folder in batch.folders for listed in folder.listed):
        for folder in batch.folders:
            files = _files(folder, batch.settings)
            if files and not folder.gone and all(map(is_unchanged, files)):
                touched += [
                    msgspec.structs.replace(folder.known[each.path], signature=each.signature) for each in folder.listed
                ]
            elif grown := read_on(folder, excerpted := _files(folder, batch.settings), batch):
                growing.append((folder, excerpted, grown))
            else:
                folders.append(_read_whole(folder, files, batch))
        stored = iter(read_segments(batch.snapshot, [row for folder, *_ in growing for row in folder.segments]))
        for folder, files, grown in growing:
            if (segments := with_new_points(grown, list(itertools.islice(stored, len(folder.segments))))) is None:
                folders.append(_read_whole(folder, _files(folder, batch.settings), batch))
            else:
                folders.append(FolderLogs(folder, files, [], segments))
    return Staged(batch, folders, touched)


def normalize(extracted: Staged[FolderLogs]) -> Staged[FolderSegments]:
    """Turn each folder's logs into segments, and raise doubts. The lists of logs are emptied, to free their memory."""
    batch, folders = extracted.batch, []
    for each in extracted.folders:
        had_logs = any(not FORMATS[row.format].is_sidecar for row in each.folder.segments)
        segments, sidecars = normalize_logs(each.logs, batch.settings, had_logs)
        each.logs.clear()
        # Runs of a database that were skipped can turn out to be needed.
        if each.database and not each.database.gather(segments, sidecars):
            each = _read_with_databases(each.folder, batch, "all runs")
            segments, sidecars = normalize_logs(each.logs, batch.settings)
            assert each.database is not None
            each.database.gather(segments, sidecars)
        raise_doubts(each.files, segments)
        folders.append(FolderSegments(each.folder, each.files, segments, sidecars, each.grown, each.database))
    return Staged(batch, folders, extracted.touched)


def validate(normalized: Staged[FolderSegments]) -> Staged[FolderSegments]:
    """Check the points of every segment against their pandera schema."""
    segments = [segment for each in normalized.folders for segment in each.segments]
    files = {file.path: file for each in normalized.folders for file in each.files}
    mended, valid = validate_segments(segments, files, normalized.batch.first_revision)
    folders = [
        replace(each, segments=[mended.get(segment, segment) for segment in each.segments])
        for each in normalized.folders
    ]
    return replace(normalized, folders=folders, valid=valid)


def link(validated: Staged[FolderSegments]) -> Staged[FolderRuns]:
    """Reconcile each folder's new segments with its stored ones, and link them into runs."""
    batch, settings, folders = validated.batch, validated.batch.settings, []
    moved = MovedSegments(batch.snapshot, batch.detached, settings)
    remainders = [each.database.rest() if each.database else (each.folder, []) for each in validated.folders]
    unread = (folder for each, (folder, _) in zip(validated.folders, remainders, strict=True) if each.grown is None)
    history = iter(read_segments(batch.snapshot, [row for folder in unread for row in folder.segments], settings))
    composed = read_composed(batch.snapshot, [row for folder, _ in remainders for row in folder.composed], settings)
    for each, (folder, untouched) in zip(validated.folders, remainders, strict=True):
        stored = list(itertools.islice(history, len(folder.segments))) if each.grown is None else each.grown
        if each.grown is not None or folder.is_only_checked:
            folders.append(FolderRuns(folder, each.files, link_folder(stored, settings, composed.read), composed))
            continue
        stored = each.database.as_covered(stored) if each.database else stored
        segments, dropped = renew(folder, each.files, each.segments, each.sidecars, stored, moved)
        runs = attach(link_folder(segments, settings, composed.read), folder, each.files, each.sidecars)
        runs += link_folder(each.database.grown, settings, composed.read) if each.database else []
        folders.append(FolderRuns(folder, each.files, runs, composed, dropped, untouched))
    return Staged(batch, folders, validated.touched, validated.valid)


def check(linked: Staged[FolderRuns]) -> Tables:
    """Summarise each run, look for findings, and validate the resulting rows."""
    runs = [run for each in linked.folders for original in each.runs for run in original.with_copies()]
    trainings = [*(run.training for run in runs), *(segment.training for run in runs for segment in run.segments)]
    tables = Tables(linked.batch, linked.valid, trainings)
    tables.outcome.files += linked.touched
    tables.outcome.errors = [file.outage for each in linked.folders for file in each.files if file.outage][:1]
    for each in linked.folders:
        tables.outcome.rows += [
            _add_runs(each, tables),
            *([FolderRows(list(each.untouched), is_unread=True)] if each.untouched else []),
        ]
        tables.outcome.dropped += each.dropped
        tables.add_files(each.folder, each.files)
    tables.validate()
    return tables


def load(tables: Tables) -> Outcome:
    """Write the batch's Parquet files. They join the warehouse when the committer lists them in a manifest."""
    return tables.write()


def process_batch(batch: Batch) -> Outcome:
    return load(check(link(validate(normalize(extract(batch))))))


def _add_runs(linked: FolderRuns, tables: Tables) -> FolderRows:
    """Give a folder's runs their ids, add them and their segments to `tables`, and return the added rows."""
    found = list(identify(linked.runs))
    segments = [segment for each in found for segment in each.run.segments]
    new = frozenset(segment.id for segment in segments if segment.stored is None)
    rows = FolderRows([], [], _is_self_contained(segments, linked.dropped), new)
    files = {file.path: file for file in linked.files}
    for each in found:
        main = files.get(each.run.row.files[0])
        with recording_failure([main]) if main else nullcontext():
            added = []
            for segment in each.run.segments:
                row = each.linked(segment.row, each.is_composed) if rows.is_linked else segment.row
                before = linked.composed.rows.get(row.run_id) or segment.stored_row
                is_run = not (each.is_composed or row.merged_into)
                added.append(
                    tables.add_run(replace(segment, row=row), before)
                    if is_run
                    else tables.add_segment(replace(segment, row=row))
                )
            composed = (
                [add_composed(tables, each, added, linked.composed)] if each.is_composed and rows.is_linked else []
            )
            rows.segments += added
            rows.composed += composed
    rows.is_linked &= len(rows.segments) == len(segments)
    return rows


def _is_self_contained(segments: Sequence[Segment], dropped: Sequence[str]) -> bool:
    """Return whether the worker can link these segments without the committer.

    That needs every log to be at its stored path, and no stored link to a segment that the worker lacks.

    `dropped` has the ids of the stored segments that the worker removed, which it does not lack.
    """
    ids = {*(segment.id for segment in segments), *dropped}
    has_moved = any(each.stored and each.stored.source_key != each.source_key for each in segments)
    return not has_moved and all(other in ids for _, other in stored_links(each.row for each in segments))


def _files(folder: RunFolder, settings: Settings) -> list[File]:
    return [File(each, settings.for_file(each.path), folder.known.get(each.path)) for each in folder.listed]


def _read_whole(folder: RunFolder, files: list[File], batch: Batch) -> FolderLogs:
    if any(re.search(DATABASES, file.path) for file in files):
        return _read_with_databases(folder, batch, "new rows")
    return FolderLogs(folder, files, read_files(files))


def _read_with_databases(folder: RunFolder, batch: Batch, extent: Extent) -> FolderLogs:
    """Read a folder that may hold databases.

    If the new rows cannot be read alone, read the changed runs in full. `extent` says how much of each database to
    read.
    """
    from runlake.pipelines.history.unchanged_runs import UnchangedRuns

    database = UnchangedRuns(folder, batch, extent)
    if (logs := database.read_on(read_files(database.files))) is None:
        return _read_with_databases(folder, batch, "changed runs")
    return FolderLogs(folder, database.files, logs, database=database)
