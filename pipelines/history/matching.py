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
"""How many stored segments a new one is compared with by its values, the likeliest first."""


def match(
    read: Sequence[Segment], stored: Sequence[Segment], coverage: Coverage, elsewhere: MovedSegments
) -> dict[Segment, Segment]:
    """Return, for each segment that was just read, the stored one that it continues. The surest matches go first."""
    found: dict[Segment, Segment] = {}
    free = dict.fromkeys(sorted(stored, key=lambda old: old.row.sequence or 0))
    by_source: defaultdict[SourceKey, list[Segment]] = defaultdict(list)
    for new in read:
        by_source[new.source_key].append(new)
    last = {old.source_key: old for old in free}

    def pair_up(key: Callable[[Segment], Hashable], fits: Callable[[Segment, Segment], bool], step: int = 1) -> None:
        waiting: defaultdict[Hashable, dict[Segment, None]] = defaultdict(dict)
        for old in list(free)[::step]:
            waiting[key(old)][old] = None
        for new in [new for new in read if new not in found][::step] if free else ():
            tried = waiting[key(new)] if fits == coverage.has_read else _first_few(waiting[key(new)])
            if fitting := next((old for old in tried if fits(old, new)), None):
                found[new] = fitting
                del free[fitting], waiting[key(new)][fitting]

    def is_rewritten(old: Segment, new: Segment) -> bool:
        if old.row.forgotten:
            return old.row.first_entry_hash == new.row.first_entry_hash
        return (old.row.attached or old is last[old.source_key]) and _repeats(old, new)

    def is_regrouped(old: Segment, new: Segment) -> bool:
        """A new setting or reader may give the same bytes another group or format."""
        return old.row.files[0] in new.row.files and coverage.has_read(old, new)

    def has_left(old: Segment, new: Segment) -> bool:
        if old.row.forgotten or old.row.files[0] in coverage.unread or old.source_key == new.source_key:
            return False
        return has_moved(old, new) and not goes_on_in(
            old, (each for each in by_source[old.source_key] if each not in found)
        )

    pair_up(lambda each: (each.source_key, each.row.first_entry_hash), coverage.has_read)
    pair_up(lambda each: each.source_key, coverage.has_read)
    pair_up(lambda each: (each.source_key, each.row.first_entry_hash), is_rewritten, -1)
    pair_up(lambda each: each.source_key, is_rewritten, -1)
    pair_up(lambda each: (each.row.files[0], each.row.first_entry_hash), is_regrouped)
    pair_up(lambda each: each.row.files[0], is_regrouped)
    pair_up(lambda each: (each.row.digests[0], each.row.part, each.row.first_entry_hash), has_left)
    pair_up(lambda each: each.row.first_entry_hash, has_left)
    known = {old.id for old in stored}
    for new in (new for new in read if new not in found):
        if moved := next((old for old in elsewhere.like(new) if old.id not in known and has_moved(old, new)), None):
            found[new] = moved
            elsewhere.take(moved)
    return found


def _first_few(segments: Iterable[Segment]) -> list[Segment]:
    return [segment for segment, _ in zip(segments, range(_MAX_TRIED), strict=False)]


def _repeats(old: Segment, new: Segment) -> bool:
    """Return whether a rewritten log agrees with its stored segment, and either gets as far or adds nothing."""
    before, now = logged(old.training), new.training
    is_cumulative = FORMATS[new.row.format].is_cumulative
    if not before.curves or not now.curves:
        return not is_cumulative or before.metadata.max_steps == now.metadata.max_steps
    # A saved state holds the history that it went on from, so it is the same training whatever its settings are now.
    if not is_cumulative and settings_differ(before, now):
        return False
    return overlap(before, now, is_cumulative).agrees and (gets_as_far(old, new) or _adds_nothing(old, new))


def gets_as_far(old: Segment, new: Segment) -> bool:
    now = new.training
    return max(last_step(now.curves), last_step(now.replaced)) >= last_step(logged(old.training).curves)


def _adds_nothing(old: Segment, new: Segment) -> bool:
    known = points.union(old.training.replaced, old.training.curves)
    return not points.without(renamed_like(new.training.curves, known), known)
