"""Finds the stored segment that each newly read one continues.

A segment is continued only where nothing is guessed: the same bytes were read again, or the log repeats its points
exactly. Any other log is a new segment, and the linker decides how the two relate.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence

from runlake.pipelines.extract.registry import FORMATS
from runlake.pipelines.history.coverage import Coverage, logged
from runlake.pipelines.history.moves import MovedSegments, goes_on_in, has_moved
from runlake.pipelines.link.compare.attempts import overlap, renamed_like
from runlake.pipelines.link.compare.params import settings_differ
from runlake.pipelines.model import points
from runlake.pipelines.model.rows import SourceKey
from runlake.pipelines.model.segment import Segment
from runlake.pipelines.model.training import last_step

_MAX_TRIED = 16
"""The most stored segments whose values a new segment is compared with."""


def match(
    read: Sequence[Segment], stored: Sequence[Segment], coverage: Coverage, moved_segments: MovedSegments
) -> dict[Segment, Segment]:
    """Map each newly read segment to the stored segment that it continues, if any.

    The surest matches are made first. A segment that continues none is left out. `moved_segments` supplies those that
    were stored under another folder.
    """
    matches: dict[Segment, Segment] = {}
    unmatched = dict.fromkeys(sorted(stored, key=lambda old: old.row.sequence or 0))
    by_source: defaultdict[SourceKey, list[Segment]] = defaultdict(list)
    for new in read:
        by_source[new.source_key].append(new)
    last = {old.source_key: old for old in unmatched}

    def pair_up(key: Callable[[Segment], Hashable], fits: Callable[[Segment, Segment], bool], step: int = 1) -> None:
        if not unmatched:
            return
        waiting: defaultdict[Hashable, dict[Segment, None]] = defaultdict(dict)
        for old in list(unmatched)[::step]:
            waiting[key(old)][old] = None
        for new in [new for new in read if new not in matches][::step]:
            tried = waiting[key(new)] if fits == coverage.has_read else _first_few(waiting[key(new)])
            if fitting := next((old for old in tried if fits(old, new)), None):
                matches[new] = fitting
                del unmatched[fitting], waiting[key(new)][fitting]

    def is_rewritten(old: Segment, new: Segment) -> bool:
        if old.row.forgotten:
            return old.row.first_entry_hash == new.row.first_entry_hash
        return (old.row.attached or old is last[old.source_key]) and _repeats(old, new)

    def is_regrouped(old: Segment, new: Segment) -> bool:
        """Return whether both come from the same bytes, which a new setting or reader may have regrouped."""
        return old.row.files[0] in new.row.files and coverage.has_read(old, new)

    def is_moved_here(old: Segment, new: Segment) -> bool:
        if old.row.forgotten or old.row.files[0] in coverage.unread or old.source_key == new.source_key:
            return False
        return has_moved(old, new) and not goes_on_in(
            old, (each for each in by_source[old.source_key] if each not in matches)
        )

    pair_up(lambda each: (each.source_key, each.row.first_entry_hash), coverage.has_read)
    pair_up(lambda each: each.source_key, coverage.has_read)
    pair_up(lambda each: (each.source_key, each.row.first_entry_hash), is_rewritten, -1)
    pair_up(lambda each: each.source_key, is_rewritten, -1)
    pair_up(lambda each: (each.row.files[0], each.row.first_entry_hash), is_regrouped)
    pair_up(lambda each: each.row.files[0], is_regrouped)
    pair_up(lambda each: (each.row.digests[0], each.row.part, each.row.first_entry_hash), is_moved_here)
    pair_up(lambda each: each.row.first_entry_hash, is_moved_here)
    known = {old.id for old in stored}
    for new in (new for new in read if new not in matches):
        if moved := next(
            (old for old in moved_segments.like(new) if old.id not in known and has_moved(old, new)), None
        ):
            matches[new] = moved
            moved_segments.take(moved)
    return matches


def _first_few(segments: Iterable[Segment]) -> list[Segment]:
    return [segment for segment, _ in zip(segments, range(_MAX_TRIED), strict=False)]


def _repeats(old: Segment, new: Segment) -> bool:
    """Return whether a rewritten log agrees with its stored segment, and reaches its last step or adds no point."""
    before, now = logged(old.training), new.training
    is_cumulative = FORMATS[new.row.format].is_cumulative
    if not before.curves or not now.curves:
        return not is_cumulative or before.metadata.max_steps == now.metadata.max_steps
    # A saved state holds the history that it went on from, so it is the same training whatever its settings are now.
    if not is_cumulative and settings_differ(before, now):
        return False
    return overlap(before, now, is_cumulative).agrees and (gets_as_far(old, new) or _adds_nothing(old, new))


def gets_as_far(old: Segment, new: Segment) -> bool:
    """Return whether the new reading reaches at least the last step that the stored segment logged."""
    now = new.training
    return max(last_step(now.curves), last_step(now.replaced)) >= last_step(logged(old.training).curves)


def _adds_nothing(old: Segment, new: Segment) -> bool:
    known = points.union(old.training.replaced, old.training.curves)
    return not points.without(renamed_like(new.training.curves, known), known)
