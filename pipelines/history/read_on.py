"""Loads only the new points of a run folder whose long logs have grown, without reading those logs whole.

An excerpt is a long log with its middle (the gap) left out. The folder is read twice from excerpts: as it was at the
last load, and as it is now. The first reading must reproduce the ends of the stored segments, which shows that the gap
does not affect how lines are parsed. The second must give the same points and some more, which are appended to the
stored ones. In any other case the folder is read whole.
"""

from collections.abc import Sequence, Set
from dataclasses import replace
from typing import NamedTuple

import msgspec
import numpy as np

from runlake.pipelines.attach.folder import attach
from runlake.pipelines.discover.batches import Batch, RunFolder
from runlake.pipelines.doubts.folder import raise_doubts
from runlake.pipelines.extract import excerpts
from runlake.pipelines.extract.file import File
from runlake.pipelines.extract.log import Log
from runlake.pipelines.extract.open_line import OPEN_LINE_REASON
from runlake.pipelines.extract.read import read_files
from runlake.pipelines.extract.rejects import Reject, carry_rejects
from runlake.pipelines.history.changes import is_read_alike
from runlake.pipelines.history.moves import MovedSegments
from runlake.pipelines.history.renewal import renew
from runlake.pipelines.link.linker import link_folder
from runlake.pipelines.model import points, system_metrics
from runlake.pipelines.model.doubts import decode_doubts
from runlake.pipelines.model.growth import Growth, growth_of, same_points
from runlake.pipelines.model.rows import RunRow, SourceKey, to_rows
from runlake.pipelines.model.segment import Segment
from runlake.pipelines.model.training import Curve, Curves, first_step, last_step
from runlake.pipelines.normalize.folder import normalize_logs
from runlake.schemas.stored import REJECTS
from runlake.warehouse.storage import parquet
from runlake.warehouse.storage.manifest import Snapshot

_AS_STORED = ("started_at", "replaced_params", "provenance")
"""The metadata fields that keep their stored values, because they may come from the gap or from deleted files."""


class _Readings(NamedTuple):
    """The last segment of one log as the excerpts give it, at the last load and now.

    An excerpt is a long log with its middle left out.
    """

    before: Segment
    now: Segment
    growth: Growth


class Grown(NamedTuple):
    """The result of reading a folder from excerpts, when the only change since the last load is new points.

    An excerpt is a long log with its middle left out.
    """

    readings: dict[SourceKey, _Readings]
    with_gaps: Set[int]
    """The digests, at the last load, of the logs that were read with a gap."""


def read_on(folder: RunFolder, files: list[File], batch: Batch) -> Grown | None:
    """Find the points added to a folder's logs since the last load, by reading excerpts of the long ones.

    An excerpt is a log with its middle left out. Return None if anything else has changed or excerpts would save
    little. The folder must then be read whole.
    """
    if (
        not folder.segments
        or folder.gone
        or folder.unseen
        or not all(row.is_current(batch.checked_by) for row in folder.segments)
    ):
        return None
    if not any(map(excerpts.may_have_gap, files)) or not all(is_read_alike(file) for file in files):
        return None
    if any(file.settings.role == "evaluation" for file in files):
        return None  # Its scores are stored with the file, and cannot be appended to.
    try:
        gaps = {file: gap for file in files if (gap := excerpts.find_gap(file))}
        if 3 * sum(gap.size for gap in gaps.values()) < 2 * sum(file.listed.size for file in files):
            return None
        pairs = [excerpts.excerpts(file, gaps[file]) if file in gaps else (_as_it_was(file), file) for file in files]
    except OSError:
        return None
    before, now = (first_segments(folder, batch, each, read_files(each)) for each in zip(*pairs, strict=True))
    for file, (earlier, later) in zip(files, pairs, strict=True):
        if file in gaps and not _carry_over_status(file, earlier, later, batch.snapshot):
            return None
    with_gaps = {earlier.digest for file, (earlier, _) in zip(files, pairs, strict=True) if file in gaps}
    return only_growth(folder.segments, before, now, with_gaps)


def only_growth(
    rows: Sequence[RunRow], before: Sequence[Segment], now: Sequence[Segment], with_gaps: Set[int]
) -> Grown | None:
    """Compare the readings `before` and `now`, and return the points that were added.

    Return None if they differ in any other way, or are not of the logs of the stored `rows`. `with_gaps` has the
    earlier content hashes of the logs whose middle was left out.
    """
    if any(row.forgotten and row.attached for row in rows) or len(before) != len(now):
        return None
    readings = {}
    for old, new in zip(before, now, strict=True):
        growth = _growth(old, new)
        if growth is None or (new.row.superseded and growth.curves):
            return None
        readings[new.source_key] = _Readings(old, new, growth)
    return Grown(readings, with_gaps) if readings.keys() == {row.source_key for row in rows if row.attached} else None


def with_new_points(grown: Grown, stored: Sequence[Segment]) -> list[Segment] | None:
    """Add the new points to the stored segments. Return None if the logs must be read whole after all."""
    last = {each.source_key: each for each in stored if each.row.attached and not each.row.superseded}
    if not all(
        key in last and _reproduces_stored(each, last[key], grown.with_gaps) for key, each in grown.readings.items()
    ):
        return None
    return [
        _grown(each, grown.readings[each.source_key], is_last=each is last[each.source_key])
        if each.row.attached and each.source_key in grown.readings
        else each
        for each in stored
    ]


def _as_it_was(file: File) -> File:
    """Return a file that has at most been appended to, cut back to its size at the last load.

    This serves the files that are read whole and not from excerpts. A new or rewritten file is returned as it is now.
    """
    known = file.known
    if known and known.digest_size and known.digest is not None and file.has_only_grown:
        return file.with_content(file.stored_bytes(0, known.digest_size), known.digest)
    return File(file.listed, file.settings)


def first_segments(folder: RunFolder, batch: Batch, files: Sequence[File], logs: Sequence[Log]) -> list[Segment]:
    """Return the segments that a first load of these files would give.

    `logs` is what was read from `files`. Nothing stored is taken into account.
    """
    nothing = Snapshot(batch.snapshot.root, msgspec.structs.replace(batch.snapshot.manifest, live=()))
    read, sidecars = normalize_logs(logs, batch.settings)
    raise_doubts(files, read)
    unknown = replace(folder, known={}, segments=[])
    segments = renew(unknown, files, read, sidecars, [], MovedSegments(nothing, (), batch.settings)).segments
    runs = attach(link_folder(segments, batch.settings, {}), unknown, files, sidecars)
    attached = {each.id: each for run in runs for copy in run.with_copies() for each in copy.segments}
    return [attached[segment.id] for segment in segments]


def _growth(old: Segment, new: Segment) -> Growth | None:
    def traits(segment: Segment) -> tuple[object, ...]:
        row, training = segment.row, segment.training
        return (
            row.source_key,
            row.files,
            training.step_unit,
            training.params,
            training.checkpoints,
            training.metadata.provenance,
            set(training.curves),
        )

    growth = growth_of(old.training, new.training) if traits(old) == traits(new) else None
    return growth if growth and not growth.replaced else None


def _reproduces_stored(readings: _Readings, stored: Segment, with_gaps: Set[int]) -> bool:
    """Return whether the earlier excerpt reproduces the stored segment's metadata, metrics and last points.

    Only then is it safe to append the new points to the stored segment. `with_gaps` has the earlier content hashes of
    the logs whose middle was left out.
    """
    excerpt, growth = readings.before, readings.growth
    from_excerpt, from_store = excerpt.training, stored.training
    as_stored = {name: getattr(from_store.metadata, name) for name in _AS_STORED}
    return (
        excerpt.digests.items() <= stored.digests.items()
        and (excerpt.row.error is None) == (stored.row.error is None)
        and from_excerpt.step_unit == from_store.step_unit
        and from_excerpt.metadata.changed(**as_stored) == from_store.metadata
        and from_excerpt.params.keys() <= from_store.params.keys()
        and set(from_excerpt.checkpoints) == set(from_store.checkpoints)
        and from_excerpt.curves.keys() == from_store.curves.keys()
        and all(_ends_alike(from_excerpt.curves[name], from_store.curves[name], with_gaps) for name in growth.curves)
        # A resume that has not yet caught up can bring replaced points back.
        and not (growth.curves and first_step(growth.curves) <= last_step(from_store.replaced))
    )


def _ends_alike(excerpt: Curve, stored: Curve, with_gaps: Set[int]) -> bool:
    """Return whether the excerpt's curve ends in the stored curve's last point, and that point lies after the gap.

    The gap is the unread middle of a log, and `with_gaps` has the content hashes of the logs that have one. A point
    before the gap proves nothing, since a second header inside the gap may have swapped the columns.
    """
    has_gap = excerpt.origins[excerpt.origin[-1]].source in with_gaps
    spans_gap = len(stored) - np.searchsorted(stored.step, excerpt.step[0]) > len(excerpt)
    return bool(spans_gap or not has_gap) and same_points(excerpt[-1:], stored[-1:])


def _grown(stored: Segment, readings: _Readings, is_last: bool) -> Segment:
    """Return the stored segment with its new points and its files' new content hashes.

    Only a segment that `is_last` in its log gains points. This empties the curves of `stored` one by one, so that the
    segment is never in memory twice.
    """
    training, new = stored.training, readings.now
    growth = readings.growth if is_last else readings.growth._replace(curves={})
    every = (*training.curves.values(), *training.replaced.values())
    sources = {each.source: growth.sources.get(each.source, each.source) for curve in every for each in curve.origins}
    del every
    curves: Curves = {}
    for name in list(training.curves):
        added = {name: growth.curves[name]} if name in growth.curves else {}
        curves |= points.union({name: training.curves.pop(name).with_sources(sources)}, added)
    replaced = {name: curve.with_sources(sources) for name, curve in training.replaced.items()}
    row = msgspec.structs.replace(
        stored.row,
        digests=[new.digests.get(path, digest) for path, digest in stored.digests.items()],
        modified_at=max(stored.row.modified_at or 0, new.row.modified_at or 0) or None,
        error=new.row.error if is_last else stored.row.error,
    )
    metadata, samples = training.metadata, training.system_metrics
    if is_last:
        metadata = new.training.metadata.changed(**{name: getattr(metadata, name) for name in _AS_STORED})
        samples = system_metrics.with_later(samples, new.training.system_metrics)
    whole = replace(training, curves=curves, replaced=replaced, metadata=metadata, system_metrics=samples)
    return replace(stored, row=row, training=whole, growth=growth._replace(sources=sources))


def _carry_over_status(file: File, earlier: File, later: File, snapshot: Snapshot) -> bool:
    """Mark a file that was read from excerpts as loaded, with its stored repairs, rejects and doubts.

    `earlier` and `later` are its excerpts as of the last load and now. Return True, or return False and change nothing
    if the new lines bring a new kind of repair, reject or doubt.
    """
    known = file.known
    assert known is not None
    repairs = known.repairs.split(", ") if known.repairs else []
    if (later.status, later.format) != ("loaded", file.format) or not set(later.repairs) <= set(repairs):
        return False
    if {doubt.kind for doubt in earlier.doubts} != {doubt.kind for doubt in later.doubts}:
        return False
    rows = to_rows(parquet.read(snapshot, REJECTS, [known.revision]))
    stored = [Reject._make(row[name] for name in (*Reject._fields[:-1], "count")) for row in rows]
    rejects = carry_rejects(
        [each for each in stored if each.reason != OPEN_LINE_REASON], earlier.rejects, later.rejects
    )
    if rejects is None:
        return False
    file.set_rejects([*file.rejects, *rejects], known.rejected + later.rejected - earlier.rejected)
    file.repairs, file.doubts = repairs, decode_doubts(known.doubts)
    file.mark_loaded()
    return True
