"""From runs that may be related, each as its own folder gave it, to the trainings that they are.

The result depends on those runs alone, so the order in which they were loaded does not matter. They stay stored as
they are, and a merge is undone as soon as its evidence is gone.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import takewhile
from typing import Any

from runlake.pipelines.model.links import Link, LinkKind
from runlake.pipelines.model.training import Training, first_step
from runlake.pipelines.reconcile import points
from runlake.pipelines.reconcile.evidence import twins
from runlake.pipelines.reconcile.evidence.continuations import Continuation, continuation
from runlake.pipelines.reconcile.evidence.param_differences import differing_params
from runlake.pipelines.reconcile.evidence.twins import Record, Same
from runlake.pipelines.reconcile.resume_merge import merge_resume
from runlake.pipelines.reconcile.twin_merge import merge_twin

Pair = tuple[Record, Record]

_CLEAR_LEAD = 3
"""Of two runs that a third may resume, the nearer in value must be this many times as near."""
_MAX_LEADS_TRIED = 3
_MAX_RIVALS = 16


@dataclass(eq=False)
class WholeRun:
    record: Record
    """All that its parts hold, under the row of the first."""
    parts: list[Record]
    copies: list[Record] = field(default_factory=list)
    """They stay rows of their own, with `duplicate_of`."""
    links: list[Link] = field(default_factory=list)
    superseded: bool = False

    def link(self, kind: LinkKind, run: Record, other: Record, reason: str, step: int | None = None) -> None:
        self.links.append(Link(kind, run.row.run_id, other.row.run_id, run.row.run, other.row.run, reason, step))

    def hold(self, training: Training, other: Record) -> None:
        self.record = replace(self.record, training=training, params=other.params | self.record.params)


def whole_runs(
    records: Sequence[Record], pairs: Sequence[Pair], were_copies: Collection[Pair], seniority: Callable[[Record], Any]
) -> list[WholeRun]:
    """`pairs` are worth comparing. Of two equal runs, that with the lower `seniority` is the original."""
    same = {}
    for pair in pairs:
        if found := twins.same_training(*pair, was_copy=pair in were_copies or pair[::-1] in were_copies):
            same[pair] = found
    reasons: defaultdict[Record, dict[Record, Same]] = defaultdict(dict)
    for (first, second), found in same.items():
        reasons[first][second] = reasons[second][first] = found
    stale = {copy for copy, _ in were_copies}
    wholes = [_merge_twins(group, reasons, stale, seniority) for group in _twin_groups(records, same, reasons)]
    whole_of = {record: whole for whole in wholes for record in (*whole.parts, *whole.copies)}
    across = [pair for pair in pairs if whole_of[pair[0]] is not whole_of[pair[1]]]
    for pair in across:
        _note_params_without_effect(pair, whole_of)
    return _merge_resumes(wholes, [(whole_of[first], whole_of[second]) for first, second in across])


def _twin_groups(
    records: Sequence[Record], same: dict[Pair, Same], reasons: dict[Record, dict[Record, Same]]
) -> list[list[Record]]:
    """The strongest evidence goes first, and no chain of it may join two runs that are known to differ."""

    @cache
    def are_rivals(first: Record, second: Record) -> bool:
        if twins.is_forced(first, second):
            return False
        # Two attempts of one training differ in their ids and last steps, and one logger may have recorded both.
        is_attempt = first.row.late_start != second.row.late_start and first.row.source_key != second.row.source_key
        if is_attempt and not twins.are_set_apart(first.setting, second.setting):
            return bool(differing_params(first.params, second.params, resuming=True))
        return twins.are_told_apart(first, second)

    def begins_a_sweep(short: Record, long: Record) -> bool:
        if short.row.format != long.row.format or short.row.points >= long.row.points:
            return False
        strength = reasons[short][long].strength
        others = (each for each, found in reasons[short].items() if each is not long and found.strength == strength)
        return strength < float("inf") and any(are_rivals(long, each) for each in others)

    def order(pair: Pair) -> tuple[float, int]:
        folders = zip(*(each.row.path.split("/") for each in pair), strict=False)
        return -same[pair].strength, -len(list(takewhile(lambda names: names[0] == names[1], folders)))

    group_of = {record: [record] for record in records}
    for first, second in sorted(same, key=order):
        ours, theirs = group_of[first], group_of[second]
        if ours is theirs or begins_a_sweep(first, second) or begins_a_sweep(second, first):
            continue
        if not any(are_rivals(a, b) for a in ours[:_MAX_RIVALS] for b in theirs[:_MAX_RIVALS]):
            ours += theirs
            group_of |= dict.fromkeys(theirs, ours)
    return list({id(group): group for group in group_of.values()}.values())


def _merge_twins(
    group: list[Record],
    reasons: dict[Record, dict[Record, Same]],
    stale: set[Record],
    seniority: Callable[[Record], Any],
) -> WholeRun:
    """The best logger gives the axis, unless only another's can hold all points."""

    def rank(record: Record) -> tuple[Any, ...]:
        row = record.row
        return (
            twins.is_excerpt(row.files[0], record.training),
            row.step_unit == "row",
            twins.priority(row.format),
            record in stale,
            row.late_start or 0,
            -row.points,
            seniority(record),
        )

    group = sorted(group, key=rank)
    leads = list({record.row.keys_hash: record for record in reversed(group)}.values())
    if group[0].row.step_unit != "row":
        # Real steps are given up for row numbers only if those hold far more.
        leads = [each for each in leads if each.row.step_unit != "row" or each.row.points > 2 * group[0].row.points]
    tried = []
    for lead in sorted(leads, key=rank)[:_MAX_LEADS_TRIED]:
        whole, unplaced = _merge_into(lead, group, reasons, stale)
        if not unplaced:
            return whole
        tried.append(whole)
    return tried[0]


def _merge_into(
    lead: Record, group: list[Record], reasons: dict[Record, dict[Record, Same]], stale: set[Record]
) -> tuple[WholeRun, int]:
    whole, unplaced = WholeRun(lead, [lead], superseded=lead.row.superseded), 0
    waiting, done = [record for record in group if record is not lead], {lead: None}
    while waiting:
        twin, known = next((each, other) for each in waiting for other in reasons[each] if other in done)
        waiting.remove(twin)
        reason, is_forced = reasons[twin][known].reason, twins.is_forced(twin, known)
        is_copy = not is_forced and (twin in stale or any(_holds_all(each, twin) for each in done))
        merged = None
        if is_forced and twin.row.late_start and not twins.agreeing_curves(whole.record, twin):
            merged = merge_resume(whole.record.training, twin.training, whole_histories=False)
            whole.link("resume", twin, known, reason, twin.row.late_start)
        elif not is_copy:
            is_same_axis = is_forced or twins.tracker_id(twin.row) == (twins.tracker_id(lead.row) or "")
            merged = merge_twin(whole.record, twin, is_same_axis)
            unplaced += merged is None
            whole.link("twin" if merged else "copy", twin, known, reason)
        else:
            whole.link("copy", twin, known, reason)
        (whole.parts if merged else whole.copies).append(twin)
        # An overwritten training is superseded, whichever logger kept it. A copy's place says nothing.
        whole.superseded |= twin.row.superseded and not is_copy
        run = whole.record.training
        if merged or twin.training.params.keys() - run.params.keys():
            whole.hold(merged or replace(run, params=twin.training.params | run.params), twin)
        done[twin] = None
    return whole, unplaced


def _holds_all(original: Record, copy: Record) -> bool:
    if original.row.fingerprint == copy.row.fingerprint:
        return original.row.format == copy.row.format
    known = points.union(original.training.replaced, original.training.curves)
    return original.row.format == copy.row.format and not points.without(copy.training.curves, known)


def _note_params_without_effect(pair: Pair, whole_of: dict[Record, WholeRun]) -> None:
    for run, other in (pair, pair[::-1]):
        whole = whole_of[run]
        if not any(link.kind == "no_effect" for link in whole.links) and (keys := twins.without_effect(run, other)):
            differences = [
                f"{key} is {_brief(run.params[key])} here and {_brief(other.params[key])} there" for key in keys[:3]
            ]
            more = [f"{len(keys) - 3} more params differ"] if len(keys) > 3 else []
            whole.link("no_effect", run, whole_of[other].record, ", ".join(differences + more))


def _brief(value: object) -> str:
    text = " ".join(str(value).split())
    return text if len(text) <= 40 else f"{text[:37]}..."


def _merge_resumes(wholes: list[WholeRun], pairs: list[tuple[WholeRun, WholeRun]]) -> list[WholeRun]:
    """A run's only continuation resumes it. Several are forks, which stay runs and name their parent."""
    possible: defaultdict[WholeRun, dict[WholeRun, Continuation]] = defaultdict(dict)
    for earlier, later in dict.fromkeys([*pairs, *(pair[::-1] for pair in pairs)]):
        if later.record.row.late_start and (found := continuation(earlier.record, later.record)):
            possible[later][earlier] = found
    parent_of: dict[WholeRun, WholeRun] = {}
    for later in sorted(possible, key=lambda each: (_start(each), each.record.row.path)):
        if parent := _parent(possible[later], parent_of):
            parent_of[later] = parent
    resumers = defaultdict(list)
    for later, parent in parent_of.items():
        if not possible[later][parent].is_branch:
            resumers[parent].append(later)
    children = Counter(parent_of.values())
    merged_into: dict[WholeRun, WholeRun] = {}
    for later, parent in parent_of.items():
        found, whole = possible[later][parent], merged_into.get(parent, parent)
        if found.is_doubtful and children[parent] == 1:
            continue
        if resumers[parent] != [later]:
            later.link("fork", later.record, whole.record, found.reason, found.step)
            continue
        whole.link("resume", later.record, parent.record, found.reason, found.step)
        whole.hold(merge_resume(whole.record.training, later.record.training, whole_histories=False), later.record)
        whole.parts += later.parts
        whole.copies += later.copies
        whole.links += later.links
        whole.superseded, merged_into[later] = later.superseded, whole
    return [whole for whole in wholes if whole not in merged_into]


def _start(whole: WholeRun) -> int:
    return first_step(whole.record.training.curves)


def _parent(possible: dict[WholeRun, Continuation], parent_of: dict[WholeRun, WholeRun]) -> WholeRun | None:
    """The run that is clearly the likeliest. One that another of them has already continued gives way to that."""
    continued = {parent_of.get(each) for each, found in possible.items() if not found.is_branch}
    ranked = sorted((each for each in possible if each not in continued), key=lambda each: possible[each].distance)
    if len(ranked) < 2:
        return next(iter(ranked), None)
    best, second = (possible[each].distance for each in ranked[:2])
    return ranked[0] if best[:2] < second[:2] or best[2] * _CLEAR_LEAD < second[2] else None
