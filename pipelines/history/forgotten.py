"""Keeps the runs that `runlake forget` removed out of the warehouse until their logs gain new points."""

from collections.abc import Mapping, Sequence

from runlake.pipelines.extract.registry import logs_of
from runlake.pipelines.history.coverage import Coverage
from runlake.pipelines.link.compare.samples import late_start
from runlake.pipelines.model.segment import Segment
from runlake.pipelines.model.training import fingerprint


def forgotten_for_good(
    read: Sequence[Segment], matches: Mapping[Segment, Segment], stored: Sequence[Segment], coverage: Coverage
) -> tuple[set[Segment], list[Segment]]:
    """Return the newly read segments that stay forgotten, and the stored forgotten segments to revive.

    A forgotten run is revived when its logs have new points. `matches` maps each new segment to the stored one that it
    continues.
    """
    forgotten = [old for old in stored if old.row.forgotten]
    if not forgotten:
        return set(), []
    kept_files = {path for old in stored if not old.row.forgotten for path in old.row.files}
    by_file = {file: old for old in forgotten for file in old.digests.items() if file[0] not in kept_files}
    last = {old.source_key: old for old in sorted(stored, key=lambda old: old.row.sequence or 0)}
    owners: dict[Segment, Segment] = {}
    grown_run_ids = set()
    for new in read:
        old = matches.get(new)
        if old and old.row.forgotten:
            owners[new] = old
            # A tracker's database changes whenever any of its runs does, so the points decide as well as the files.
            is_same = new.digests.items() <= old.digests.items() or not coverage.is_new(new)
            if not is_same and fingerprint(new.training.curves) != old.row.fingerprint:
                grown_run_ids.add(_run_id(old))
        elif old is None and all((path, new.digests[path]) in by_file for path in logs_of(new.row)):
            owners[new] = by_file[new.row.files[0], new.row.digests[0]]
        elif (
            old is None and new.row.begins == "step back" and new.source_key in last and late_start(new.training.curves)
        ):
            grown_run_ids.add(_run_id(last[new.source_key]))
    revived = {old for new, old in owners.items() if _run_id(old) in grown_run_ids}
    return {new for new, old in owners.items() if old not in revived}, list(revived)


def _run_id(segment: Segment) -> str:
    return segment.row.merged_into or segment.id
