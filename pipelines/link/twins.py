"""The linker's rounds that join twins (logs of the same steps of one training), and the runs that the user merged."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from itertools import takewhile
from typing import Any

import numpy as np

from runlake.pipelines.link.compare.alignment import on_other_axis
from runlake.pipelines.link.compose.attempts import cut_step, join_attempts
from runlake.pipelines.link.compose.loggers import add_log, on_axis_of
from runlake.pipelines.link.compose.units import in_unit_of, spread_over
from runlake.pipelines.link.curves import differing_curve
from runlake.pipelines.link.pair import Pair
from runlake.pipelines.link.rules import Decision
from runlake.pipelines.link.run import LinkedRun, tracker_id
from runlake.pipelines.model import points
from runlake.pipelines.model.links import Link

_MAX_LEADS_TRIED = 3
_MAX_RIVALS = 16

Reasons = Mapping[LinkedRun, Mapping[LinkedRun, Decision]]
"""For each run, its twins, each with the decision that found the two to be the same training."""


def join_twins(runs: Sequence[LinkedRun], decisions: Sequence[Decision]) -> list[LinkedRun]:
    same = [each for each in decisions if each.verdict == "same"]
    reasons: defaultdict[LinkedRun, dict[LinkedRun, Decision]] = defaultdict(dict)
    for each in same:
        reasons[each.pair.first][each.pair.second] = reasons[each.pair.second][each.pair.first] = each
    groups = _groups(runs, same, reasons)
    joined = [_joined(group, reasons) if len(group) > 1 else group[0] for group in groups]
    place = {run: at for at, group in enumerate(groups) for run in group}
    for pair in (each.pair for each in decisions if each.verdict == "unrelated" and each.pair.is_without_effect):
        for seen in pair, Pair(pair.second, pair.first):
            own, other = (joined[place[run]] for run in (seen.second, seen.first))
            if own is not other and not any(link.kind == "no_effect" for link in own.links):
                joined[place[seen.second]] = own.with_links(own.link_to(other, "no_effect", seen.differences))
    return joined


def _groups(runs: Sequence[LinkedRun], same: Sequence[Decision], reasons: Reasons) -> list[list[LinkedRun]]:
    """Group twins transitively, strongest evidence first, keeping apart any two runs that are known to differ.

    Twins are logs of the same steps of one training. `same` has the decisions that found two runs to be twins, and
    `reasons` has the same decisions by run.
    """

    @cache
    def are_rivals(first: LinkedRun, second: LinkedRun) -> bool:
        if second in reasons[first]:
            return False
        pair = Pair(first, second)
        if pair.is_split or pair.is_same_log or pair.is_set_apart:
            return True
        # Two attempts of one training differ in their ids and last steps, and one logger may have recorded both.
        if first.late_start != second.late_start:
            return bool(pair.changed_settings)
        return pair.fixed_links is None and not pair.may_be_twins

    def begins_a_sweep(short: LinkedRun, long: LinkedRun) -> bool:
        if short.logger != long.logger or short.points >= long.points:
            return False
        strength = _strength(reasons[short][long])
        others = (each for each, found in reasons[short].items() if each is not long and _strength(found) == strength)
        return strength < math.inf and any(are_rivals(long, each) for each in others)

    def order(decision: Decision) -> tuple[float, int, bool]:
        is_overwritten = decision.pair.first.superseded != decision.pair.second.superseded
        folders = zip(*(run.row.path.split("/") for run in (decision.pair.first, decision.pair.second)), strict=False)
        return -_strength(decision), -len(list(takewhile(lambda names: names[0] == names[1], folders))), is_overwritten

    group_of = {run: [run] for run in runs}
    for first, second in ((each.pair.first, each.pair.second) for each in sorted(same, key=order)):
        ours, theirs = group_of[first], group_of[second]
        if ours is theirs or begins_a_sweep(first, second) or begins_a_sweep(second, first):
            continue
        if not any(are_rivals(a, b) for a in _compared(ours) for b in _compared(theirs)):
            ours += theirs
            group_of |= dict.fromkeys(theirs, ours)
    return list({id(group): group for group in group_of.values()}.values())


def _compared(group: list[LinkedRun]) -> list[LinkedRun]:
    """Return the runs of a group to check for conflicts: the first few, and any that the user has corrected."""
    return [*group[:_MAX_RIVALS], *(run for run in group[_MAX_RIVALS:] if run.row.corrections)]


def _strength(decision: Decision) -> float:
    pair = decision.pair
    if pair.fixed_links or pair.has_same_bytes or pair.has_same_id:
        return math.inf
    return pair.agreement.match.digits if pair.agreement else 0.0


def _rank(run: LinkedRun) -> tuple[Any, ...]:
    """Return a sort key that puts first the log that should give the joined run its name and its step axis.

    In a tie, the log that did so before this load wins.
    """
    row = run.row
    seniority = not row.run, bool(row.duplicate_of), run.superseded, row.path.count("/"), len(row.path), row.path
    is_fixed_copy = bool(row.links_fixed and row.duplicate_of)
    return (
        is_fixed_copy,
        run.is_excerpt,
        run.training.step_unit == "row",
        run.logger,
        run.late_start or 0,
        -run.points,
        seniority,
    )


def _joined(group: list[LinkedRun], reasons: Reasons) -> LinkedRun:
    """Join a group of twins on the best logger's step axis, or on another's if only that one can hold all points.

    Twins are logs of the same steps of one training. `reasons` has the decision that matched each two of them.
    """
    group = sorted(group, key=_rank)
    leads = sorted({run.keys_hash: run for run in reversed(group)}.values(), key=_rank)
    if group[0].training.step_unit != "row":
        # Real steps are given up for row numbers only if those hold far more.
        leads = [run for run in leads if run.training.step_unit != "row" or run.points > 2 * group[0].points]
    tried = []
    for lead in leads[:_MAX_LEADS_TRIED]:
        run, is_whole = _joined_under(lead, group, reasons)
        if is_whole:
            return run
        tried.append(run)
    return tried[0]


def _joined_under(lead: LinkedRun, group: list[LinkedRun], reasons: Reasons) -> tuple[LinkedRun, bool]:
    """Join the group on the step axis of `lead`.

    Return the run, and whether every point has a step on that axis. `reasons` has the decision that matched each two
    logs of the group.
    """
    whole, is_whole = lead, True
    twins, copies, links = [], [], []
    waiting, done = [run for run in group if run is not lead], {lead: None}
    while waiting:
        twin, known = next((each, other) for each in waiting for other in reasons[each] if other in done)
        waiting.remove(twin)
        decision, placed = reasons[twin][known], None
        if "copy" not in (decision.pair.fixed_links or ()) and not any(_holds_all(each, twin) for each in done):
            has_same_id = tracker_id(twin.row) == (tracker_id(lead.row) or False)
            placed = on_axis_of(whole, twin) or (twin.training if has_same_id else None)
            is_whole &= placed is not None
        if placed:
            training = add_log(whole.training, placed, is_better=twin.logger < lead.logger)
            twins.append(twin)
            links.append(twin.link_to(known, "same", decision.reason))
        else:
            # The params of both are on the run that counts.
            has_more = twin.training.params.keys() - whole.training.params.keys() and not decision.pair.fixed_links
            training = (
                replace(whole.training, params=twin.training.params | whole.training.params)
                if has_more
                else whole.training
            )
            copies.append(twin.with_links(twin.link_to(known, "copy", decision.reason)))
        whole = whole if training is whole.training else replace(lead, training=training)
        done[twin] = None
    run = lead.joined_with(twins, whole.training, links) if twins else whole
    return replace(run, copies=[*run.copies, *copies]), is_whole


def _holds_all(original: LinkedRun, copy: LinkedRun) -> bool:
    if original.row.format != copy.row.format or original.fingerprint == copy.fingerprint:
        return original.row.format == copy.row.format
    return not points.without(copy.training.curves, points.union(original.training.replaced, original.training.curves))


def join_as_told(runs: Sequence[LinkedRun], pairs: Sequence[Pair]) -> list[LinkedRun]:
    """Join the runs that `runlake merge` or a `run` setting names, whatever their curves say."""
    group_of: dict[LinkedRun, list[LinkedRun]] = {}
    for pair in pairs:
        if pair.is_merged or (pair.is_set_together and not pair.is_same_log):
            ours, theirs = (group_of.setdefault(run, [run]) for run in (pair.first, pair.second))
            if ours is not theirs and not any(Pair(a, b).is_split for a in _compared(ours) for b in _compared(theirs)):
                ours += theirs
                group_of |= dict.fromkeys(theirs, ours)
    told = {run: group for run, group in group_of.items() if len(group) > 1}

    def alone(run: LinkedRun) -> LinkedRun:
        links = [link for link in run.links if link.kind != "copy"]
        return replace(run, copies=[copy for copy in run.copies if copy not in told], links=links)

    groups = {id(group): group for group in told.values()}.values()
    return [*(alone(run) for run in runs if run not in told), *(_forced(list(map(alone, group))) for group in groups)]


def _forced(group: list[LinkedRun]) -> LinkedRun:
    """Join the runs that the user said are one: as resumes where one continues another, or else as parallel logs."""
    units = {"step": 0, "epoch": 1, "row": 2}
    lead, *others = sorted(
        group,
        key=lambda run: (
            units[run.training.step_unit],
            run.late_start or 0,
            run.logger,
            run.row.log_dir,
            run.row.sequence or 0,
        ),
    )
    reasons = {run: _why_forced(run, [lead, *others]) for run in others}
    links: list[Link] = []
    # A resume replaces points of the log that it goes on from, and of no other. So resumes are joined first.
    chains, latest = {lead: lead}, {lead: lead.latest}
    for run in others:
        first = next((first for first, chain in chains.items() if _goes_on_from(chain, run)), run)
        latest[first] = run.latest
        if first is run:
            chains[run] = run
            continue
        chain, pair = chains[first], Pair(chains[first], run)
        cut = cut_step(chain.training, run.training, chain.last_step, pair.is_same_log and pair.is_cumulative)
        chains[first] = replace(first, training=join_attempts([chain.training, run.training], [cut]))
        links.append(run.link_to(first, "resume", reasons[run], run.late_start))
    whole = chains.pop(lead)
    for first, run in chains.items():
        placed = on_axis_of(whole, run) or in_unit_of(whole.training, run.training)
        if spread := None if placed else spread_over(whole.training, run.training):
            reasons[first] += ". Neither log relates epochs to steps, so its epochs are spread evenly over the steps"
        placed = placed or spread or run.training
        if differing_curve(whole, run) or spread:
            # The run's curves do not measure these checkpoints, so no advice may rest on their steps.
            placed = replace(placed, checkpoints=on_other_axis(placed.checkpoints, np.arange(0), np.arange(0)))
        whole = replace(lead, training=add_log(whole.training, placed))
        links.append(first.link_to(lead, "same", reasons[first]))
    last_attempts = [segment for segments in latest.values() for segment in segments]
    return lead.joined_with(others, whole.training, links, last_attempts).without_inner_doubts()


def _why_forced(run: LinkedRun, group: list[LinkedRun]) -> str:
    if any(Pair(each, run).is_merged for each in _compared(group)):
        return "`runlake merge` joined them"
    return f"runlake.toml puts both in the run {run.setting.run!r}"


def _goes_on_from(earlier: LinkedRun, later: LinkedRun) -> bool:
    pair = Pair(earlier, later)
    is_comparable = earlier.training.step_unit == later.training.step_unit and {*earlier.comparable} & {
        *later.comparable
    }
    return pair.is_same_log or bool(is_comparable and later.late_start and not pair.agreement)
