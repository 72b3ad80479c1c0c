"""Brings the stored segments of one run folder up to date with what its files hold now. No logged point is dropped."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple, cast

from msgspec.structs import replace as changed

from runlake.pipelines.attach.sidecars import with_sidecar_params
from runlake.pipelines.discover.batches import RunFolder
from runlake.pipelines.extract.file import File
from runlake.pipelines.extract.registry import FORMATS
from runlake.pipelines.history.coverage import Coverage, coverage_of, keep_steps, logged
from runlake.pipelines.history.forgotten import forgotten_for_good
from runlake.pipelines.history.locations import located, moved_checkpoints, wider_folder
from runlake.pipelines.history.matching import gets_as_far, match
from runlake.pipelines.history.moves import MovedSegments
from runlake.pipelines.history.param_history import with_own_params, with_param_history
from runlake.pipelines.link.compare.attempts import renamed_like
from runlake.pipelines.link.compose.attempts import join_attempts
from runlake.pipelines.model import points, system_metrics
from runlake.pipelines.model.provenance import merged
from runlake.pipelines.model.rows import SourceKey, unused_id
from runlake.pipelines.model.segment import SAME_MOMENT_S, Segment
from runlake.pipelines.model.training import Beginning, RunMetadata, Training
from runlake.pipelines.normalize.folder import Sidecar


class Renewal(NamedTuple):
    segments: list[Segment]
    """All the folder's segments, including those whose logs are gone. Those of one source key come oldest first."""
    dropped: list[str]
    """The ids of the stored segments to delete, because all their points now belong to other segments."""


def renew(
    folder: RunFolder,
    files: Sequence[File],
    read: Sequence[Segment],
    sidecars: Sequence[Sidecar],
    stored: Sequence[Segment],
    moved_segments: MovedSegments,
) -> Renewal:
    """Merge the segments just `read` from a folder with its `stored` ones, keeping the ids and points of the latter.

    `moved_segments` supplies the segments that were stored under another folder and may have moved here.
    """
    coverage = coverage_of(files, read, sidecars, stored, folder.unseen)
    read = keep_steps(read, stored, coverage)
    read = with_sidecar_params(read, sidecars)
    matches = match(read, stored, coverage, moved_segments)
    forgotten, revived = forgotten_for_good(read, matches, stored, coverage)
    taken = {old.id for old in (*stored, *matches.values())}
    current: defaultdict[SourceKey, list[Segment]] = defaultdict(list)
    unchanged = set()
    for new in read:
        old = matches.get(new)
        if new in forgotten:
            segment = old
        elif old is None or old.row.forgotten:
            segment = replace(new, row=changed(located(new, None, folder), run_id=unused_id(new.row, taken)))
            taken.add(segment.id)
        else:
            segment = _continued(old, new, coverage, folder, sidecars)
        if segment:
            current[new.source_key].append(segment)
            if old and old.source_key == new.source_key and not coverage.is_new(new):
                unchanged.add(segment)
    closed: defaultdict[SourceKey, list[Segment]] = defaultdict(list)
    dropped, matched = [old.id for old in revived], {*matches.values(), *revived}
    for old in (old for old in stored if old not in matched):
        if segment := _closed(old, coverage, folder):
            closed[old.source_key].append(segment)
        else:
            dropped.append(old.id)
    ordered = (_in_order(current[key], closed[key], unchanged) for key in dict.fromkeys([*current, *closed]))
    return Renewal([each for segments in ordered for each in _numbered(segments) if not each.row.forgotten], dropped)


def _continued(
    old: Segment, new: Segment, coverage: Coverage, folder: RunFolder, sidecars: Sequence[Sidecar]
) -> Segment:
    """Return the stored segment `old` updated with `new`, the reading that continues it."""
    before = replace(old.training, checkpoints=moved_checkpoints(old, new))
    has_read = coverage.has_read(old, new)
    # A file's columns were named by its siblings' paths. It keeps those names when the siblings go.
    has_lost_family = old.row.family and not new.row.family and coverage.as_before.issuperset(new.row.files)
    if (has_read and not has_lost_family) or (not has_read and gets_as_far(old, new)):
        training = _with_history(new.training, before, coverage.unread_points(old, new))
    else:
        # The shorter log may be the start of a rerun with the same seed, so keep the stored points as they are.
        checkpoints = {each.path: each for each in (*new.training.checkpoints, *before.checkpoints)}
        training = replace(before, params=new.training.params | before.params, checkpoints=list(checkpoints.values()))
    digests = new.digests | {
        path: digest
        for path, digest in old.digests.items()
        if path not in new.digests and (not coverage.covers(old, path) or FORMATS.sidecar_for(path) is not None)
    }
    row = changed(
        located(new, old, folder),
        files=list(digests),
        digests=list(digests.values()),
        modified_at=max(old.row.modified_at or 0, new.row.modified_at or 0) or None,
    )
    training = replace(with_param_history(training, old, new, sidecars), begins=cast(Beginning, row.begins))
    return replace(new, row=row, training=training, stored=old.stored)


def _with_history(now: Training, before: Training, unread: Training) -> Training:
    """Return the new reading `now`, plus the params, checkpoints and `unread` points of the stored `before`.

    `unread` has the stored points whose source bytes this load did not read again.
    """
    checkpoints = list({each.path: each for each in (*before.checkpoints, *now.checkpoints)}.values())
    provenance = merged(before.metadata.provenance, now.metadata.provenance)
    samples = system_metrics.union([now.system_metrics, before.system_metrics])
    known = points.union(now.replaced, now.curves)
    curves, replaced = (
        points.without(renamed_like(each, now.curves), known) for each in (unread.curves, unread.replaced)
    )
    # If all points were read again, so was the metadata, and the stored copy must not override it.
    if logged(unread).curves or curves or replaced:
        metadata = before.metadata if logged(unread).curves else RunMetadata()
        now = join_attempts([replace(before, curves=curves, replaced=replaced, metadata=metadata), now], [None])
        now = replace(now, curves=points.with_axes_from(now.curves, before.curves, points.equal_at_precision))
    started_at = min(filter(None, (before.metadata.started_at, now.metadata.started_at)), default=None)
    metadata = now.metadata.changed(
        provenance=provenance,
        started_at=started_at,
        unaliased=(before.metadata.unaliased or {}) | (now.metadata.unaliased or {}) or None,
    )
    return replace(
        now, metadata=metadata, params=before.params | now.params, checkpoints=checkpoints, system_metrics=samples
    )


def _closed(old: Segment, coverage: Coverage, folder: RunFolder) -> Segment | None:
    """Return what to keep of a stored segment that no new reading continues, or None if no point of it is left."""
    if old.row.forgotten:
        return old
    training = coverage.unread_points(old)
    if (logged(old.training).curves or coverage.covers(old, old.row.files[0])) and not (
        logged(training).curves or training.replaced
    ):
        return None
    # A quarantined log, or one outside this load's paths, may well still hold it.
    attached = old.row.attached and not folder.unseen.isdisjoint(old.row.files)
    row = changed(old.row, attached=attached, run_folder=wider_folder(old.row.run_folder, folder.path))
    return replace(old, row=row, training=training)


def _in_order(current: list[Segment], closed: list[Segment], unchanged: Collection[Segment]) -> list[Segment]:
    """Order the segments of one log as they were written. Those that are `unchanged` keep their order.

    `current` are the segments that were just read, and `closed` the stored ones that no new reading continues.
    """
    ordered = sorted(
        [*closed, *(each for each in current if each in unchanged)], key=lambda each: each.row.sequence or 0
    )
    at = len(ordered)
    for segment in reversed(current):
        if segment in unchanged:
            at = ordered.index(segment)
            continue
        # An older training that is copied into the folder does not supersede the one that was there.
        while at and ordered[at - 1] in closed and _is_older(segment, ordered[at - 1]):
            at -= 1
        ordered.insert(at, segment)
    return ordered


def _is_older(segment: Segment, other: Segment) -> bool:
    has_moved_in = segment.stored is not None and segment.stored.source_key != segment.source_key
    is_other_file = segment.row.files[0] not in other.row.files
    return is_other_file and not has_moved_in and segment.written < other.written - SAME_MOMENT_S


def _numbered(segments: list[Segment]) -> Iterator[Segment]:
    """Give one log's segments rising sequence numbers, and mark all but the last as superseded."""
    sequence = 0
    for segment in segments:
        row = segment.row
        sequence = max(sequence + 1, row.sequence or 0)
        superseded = segment is not segments[-1] or (row.superseded and not row.attached)
        if (sequence, superseded) != (row.sequence, row.superseded):
            segment = replace(segment, row=changed(row, sequence=sequence, superseded=superseded))
        yield with_own_params(segment)
