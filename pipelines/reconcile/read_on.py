"""Read a run folder on from where it was left, without reading its long logs whole.

The folder is read twice with the middle of each long log left out: as it was at the last load, and as it is. The first
reading must give the stored runs, up to their last points. That shows that the middle has no bearing on what lines
mean. The second must give the same and some further points, which are added to the stored ones. In any other case the
folder is read whole.
"""

from collections.abc import Iterator, Sequence, Set
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import msgspec
import numpy as np

from runlake.pipelines.discover.batches import Batch, RunFolder
from runlake.pipelines.discover.plan import read_by
from runlake.pipelines.extract import excerpts
from runlake.pipelines.extract.file import File, Reject, carry_rejects
from runlake.pipelines.extract.log import Log
from runlake.pipelines.extract.open_line import WAITS
from runlake.pipelines.extract.read import read_files
from runlake.pipelines.extract.registry import FORMATS
from runlake.pipelines.model.rows import RunRow, to_rows
from runlake.pipelines.model.training import Curve, Curves, first_step, last_step
from runlake.pipelines.normalize.folder import normalize_logs
from runlake.pipelines.reconcile import points
from runlake.pipelines.reconcile.folder import Run, reconcile_folder
from runlake.pipelines.reconcile.growth import Growth, growth_of, same_points
from runlake.pipelines.reconcile.history import StoredRun, read_history
from runlake.pipelines.reconcile.moves import MovedRuns
from runlake.schemas.stored import REJECTS
from runlake.warehouse.storage import parquet
from runlake.warehouse.storage.manifest import Snapshot


class _Readings(NamedTuple):
    """One run: as it is stored, and as the excerpts give it."""

    row: RunRow
    before: Run
    now: Run
    growth: Growth


class Grown(NamedTuple):
    """A folder whose excerpts show only new points."""

    folder: RunFolder
    files: list[File]
    runs: list[_Readings]
    with_gaps: Set[int]
    """The digests that its long logs had."""


def read_on(folder: RunFolder, files: list[File], batch: Batch) -> Grown | None:
    """None if the folder must be read whole."""
    if not folder.runs or folder.gone or folder.unseen or not all(run.content for run in folder.runs):
        return None
    if not any(map(excerpts.may_have_gap, files)) or not all(is_read_alike(file, batch) for file in files):
        return None
    try:
        gaps = {file: gap for file in files if (gap := excerpts.find_gap(file))}
        if 3 * sum(gap.size for gap in gaps.values()) < 2 * sum(file.listed.size for file in files):
            return None
        pairs = [excerpts.excerpts(file, gaps[file]) if file in gaps else (_as_it_was(file), file) for file in files]
    except OSError:
        return None
    before, now = (first_runs(folder, batch, each, read_files(each)) for each in zip(*pairs, strict=True))
    for file, (earlier, later) in zip(files, pairs, strict=True):
        if file in gaps and not _carry_over(file, earlier, later, batch.snapshot):
            return None
    with_gaps = {earlier.digest for file, (earlier, _) in zip(files, pairs, strict=True) if file in gaps}
    runs = grown_runs([run for run in folder.runs if run.attached], before, now)
    return None if runs is None else Grown(folder, files, runs, with_gaps)


def grown_runs(rows: Sequence[RunRow], before: Sequence[Run], now: Sequence[Run]) -> list[_Readings] | None:
    """Each stored run with its two readings, or None unless those differ only in further points."""
    if any(run.forgotten for run in rows) or not (len(rows) == len(before) == len(now)):
        return None
    by_source = {row.source_key: row for row in rows}
    growths = [growth for old, new in zip(before, now, strict=True) if (growth := _only_growth(old, new))]
    if not (len(growths) == len(by_source) == len(rows)) or any(run.row.source_key not in by_source for run in now):
        return None
    return list(map(_Readings, (by_source[run.row.source_key] for run in now), before, now, growths))


def with_stored_points(folders: Sequence[Grown], snapshot: Snapshot) -> Iterator[list[Run] | None]:
    """Each folder's whole runs, or None if it must be read whole after all. Their history is read in one go."""
    history = iter(read_history(snapshot, [run.row for each in folders for run in each.runs]))
    for each in folders:
        pairs = list(zip(each.runs, islice(history, len(each.runs)), strict=True))
        if all(_stands_for(run.before, stored, run.growth, each.with_gaps) for run, stored in pairs):
            yield [_grown(stored, run.now, run.growth) for run, stored in pairs]
        else:
            yield None


def is_read_alike(file: File, batch: Batch) -> bool:
    known = file.known
    return (
        not known
        or known.read_by
        == read_by(batch.settings, file.settings, FORMATS.version_for(known.loaded_as, file.path))
        + file.listed.checkpoints
    )


def is_unchanged(file: File, batch: Batch) -> bool:
    """Whether the file differs from what was loaded in its times at most."""
    known = file.known
    if known is None or not is_read_alike(file, batch):
        return False
    if known.signature == file.listed.signature:
        return not (known.has_waiting_line and file.listed.is_abandoned)
    with suppress(OSError):
        return known.status == "loaded" and known.size == file.listed.size and known.digest == file.digest
    return False


def _as_it_was(file: File) -> File:
    """A short file before it grew. One that is new or was rewritten is given as it is, and will not match."""
    known = file.known
    if known and known.digest_size and known.digest is not None and file.has_only_grown:
        return file.with_content(file.stored_bytes(0, known.digest_size), known.digest)
    return File(file.listed, file.settings)


def first_runs(folder: RunFolder, batch: Batch, files: Sequence[File], logs: Sequence[Log]) -> list[Run]:
    """The runs that a first load of these files would give."""
    nothing = Snapshot(batch.snapshot.root, msgspec.structs.replace(batch.snapshot.manifest, live=()))
    logged_runs, sidecars = normalize_logs(logs, batch.settings)
    unknown = replace(folder, known={}, runs=[])
    return reconcile_folder(unknown, files, logged_runs, sidecars, [], MovedRuns(nothing, (), batch.settings))[0]


def _only_growth(old: Run, new: Run) -> Growth | None:
    def traits(run: Run) -> tuple[object, ...]:
        row, training = run.row, run.training
        return (
            row.source_key,
            row.files,
            training.step_unit,
            training.params,
            training.checkpoints,
            set(training.curves),
        )

    growth = growth_of(old.training, new.training) if traits(old) == traits(new) else None
    return growth if growth and not growth.replaced else None


def _stands_for(excerpt: Run, stored: StoredRun, growth: Growth, with_gaps: Set[int]) -> bool:
    """Whether the run that the excerpts gave has all that bears on the new points, just as the stored run has it."""
    ours, theirs = excerpt.training, stored.training
    return (
        dict(zip(excerpt.row.files, excerpt.row.digests, strict=True)).items() <= stored.digests.items()
        and not stored.row.superseded
        and (excerpt.row.error is None) == (stored.row.error is None)
        and ours.step_unit == theirs.step_unit
        and msgspec.structs.replace(ours.metadata, started_at=theirs.metadata.started_at) == theirs.metadata
        and ours.params.keys() <= theirs.params.keys()
        and set(ours.checkpoints) == set(theirs.checkpoints)
        and ours.curves.keys() == theirs.curves.keys()
        and all(_ends_alike(ours.curves[name], theirs.curves[name], with_gaps) for name in growth.curves)
        # A resume that has not yet caught up can bring replaced points back.
        and not (growth.curves and first_step(growth.curves) <= last_step(theirs.replaced))
    )


def _ends_alike(excerpt: Curve, stored: Curve, with_gaps: Set[int]) -> bool:
    """A last point from before the gap would prove nothing: a second header in the gap may have swapped the columns."""
    has_gap = excerpt.origins[excerpt.origin[-1]].source in with_gaps
    spans_gap = len(stored) - np.searchsorted(stored.step, excerpt.step[0]) > len(excerpt)
    return bool(spans_gap or not has_gap) and same_points(excerpt[-1:], stored[-1:])


def _grown(stored: StoredRun, new: Run, growth: Growth) -> Run:
    """It empties the stored curves one by one, so that the run is never in memory twice."""
    training, digests = stored.training, stored.digests | dict(zip(new.row.files, new.row.digests, strict=True))
    every = (*training.curves.values(), *training.replaced.values())
    sources = {each.source: growth.sources.get(each.source, each.source) for curve in every for each in curve.origins}
    del every
    curves: Curves = {}
    for name in list(training.curves):
        added = {name: growth.curves[name]} if name in growth.curves else {}
        curves |= points.union({name: training.curves.pop(name).with_sources(sources)}, added)
    replaced = {name: curve.with_sources(sources) for name, curve in training.replaced.items()}
    metadata = msgspec.structs.replace(new.training.metadata, started_at=training.metadata.started_at)
    modified_at = max(stored.row.modified_at or 0, new.row.modified_at or 0) or None
    row = msgspec.structs.replace(
        stored.row, digests=list(digests.values()), modified_at=modified_at, error=new.row.error
    )
    whole = replace(training, curves=curves, replaced=replaced, metadata=metadata)
    return Run(row, whole, growth._replace(sources=sources))


def _carry_over(file: File, earlier: File, later: File, snapshot: Snapshot) -> bool:
    """Give a long file its status and rejects. False if the new lines have faults or repairs of a new kind."""
    known = file.known
    assert known is not None
    repairs = known.repairs.split(", ") if known.repairs else []
    if (later.status, later.format) != ("loaded", file.format) or not set(later.repairs) <= set(repairs):
        return False
    rows = to_rows(parquet.read(snapshot, REJECTS, [known.revision]))
    stored = [Reject._make(row[name] for name in (*Reject._fields[:-1], "count")) for row in rows]
    rejects = carry_rejects([each for each in stored if each.reason != WAITS], earlier.rejects, later.rejects)
    if rejects is None:
        return False
    file.set_rejects([*file.rejects, *rejects], known.rejected + later.rejected - earlier.rejected)
    file.repairs = repairs
    file.mark_loaded()
    return True
