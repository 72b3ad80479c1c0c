"""Clusters segments into runs, by the verdicts of the table of decisions.

It works in rounds, from the surest kind of link to the least sure. Each round compares the runs that earlier rounds
made, so a log with two resumes is compared with another logger's log as one whole curve.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from typing import TypeVar

from msgspec.structs import replace as changed

from runlake.pipelines.link import parts
from runlake.pipelines.link.attempts import join_attempts_in_logs, join_resumes
from runlake.pipelines.link.candidates import Search, search_among
from runlake.pipelines.link.compare.alignment import align
from runlake.pipelines.link.compare.samples import with_samples
from runlake.pipelines.link.compose.loggers import add_log
from runlake.pipelines.link.corrections import correction_between
from runlake.pipelines.link.pair import Pair
from runlake.pipelines.link.rules import IN_ONE_FOLDER, PARTS, Decision, decide, decide_by
from runlake.pipelines.link.run import LinkedRun, tracker_id
from runlake.pipelines.link.trials import join_trials
from runlake.pipelines.link.twins import join_as_told, join_twins
from runlake.pipelines.model import layout
from runlake.pipelines.model.links import decode_links
from runlake.pipelines.model.segment import Segment
from runlake.pipelines.settings import Settings

T = TypeVar("T")


def link_folder(segments: Sequence[Segment], settings: Settings, composed: Mapping[str, Segment]) -> list[LinkedRun]:
    """Link one folder's freshly read segments into runs, first sampling their points to find the candidate pairs.

    `composed` has the stored runs that consist of several segments, by run id.
    """
    rows = [with_samples(each.row, each.training) for each in segments] if len(segments) > 1 else []
    return link(segments, search_among(rows, settings), settings, composed)


def link(
    segments: Sequence[Segment], search: Search, settings: Settings, composed: Mapping[str, Segment]
) -> list[LinkedRun]:
    """Cluster the segments into runs, comparing only the candidate pairs in `search`.

    `composed` has the stored runs that consist of several segments, by run id.
    """
    runs = _first_runs(segments, settings, composed)
    if len(runs) < 2:
        return runs
    runs = _join_parts(_join_within_logs(runs))
    runs = _join_second_loggers(runs, search)
    decisions = {pair: decide(Pair(*pair)) for pair in _pairs_of_a_kind(runs, search)}
    runs = join_twins(runs, list(decisions.values()))
    runs = join_resumes(
        runs, [decisions[pair].pair if pair in decisions else Pair(*pair) for pair in _pairs_of_a_kind(runs, search)]
    )
    if any(run.is_trial for run in runs):
        pairs = (Pair(*pair) for pair in _pairs_of_runs(runs, search))
        runs = join_trials(runs, [decide(pair) for pair in pairs if pair.is_of_a_trial])
    if settings.files or any(segment.row.corrections for segment in segments):
        every = [each for run in runs for each in run.with_copies()]
        runs = join_as_told(runs, [Pair(*pair) for pair in _pairs_of_runs(every, search, across_logs=False)])
    return [_with_search_noted(run, search) for run in runs]


def trainings_in_logs(segments: Sequence[Segment], settings: Settings) -> list[LinkedRun]:
    """Join only the attempts within each log. The segments come oldest first, and need no ids."""
    return _join_within_logs([LinkedRun.of(segment, settings) for segment in segments])


def _join_within_logs(runs: Sequence[LinkedRun]) -> list[LinkedRun]:
    return [
        run for same_log in _grouped(runs, lambda run: run.row.source_key) for run in join_attempts_in_logs(same_log)
    ]


def _first_runs(segments: Sequence[Segment], settings: Settings, composed: Mapping[str, Segment]) -> list[LinkedRun]:
    """Make one run of each segment, except that a stored run with fixed links stays whole unless it was split.

    Links are fixed if they must be kept until the log is read again. `composed` has the stored runs of several
    segments, by run id.
    """
    ordered = sorted(segments, key=lambda each: (each.row.log_dir, each.source_key, each.row.sequence or 0, each.id))
    runs = []
    for members in _grouped(ordered, lambda segment: segment.row.merged_into or segment):
        stored = composed.get(members[0].row.merged_into or "")
        if stored is None or not all(each.row.links_fixed for each in (stored, *members)) or _has_split(members):
            runs += [LinkedRun.of(segment, settings) for segment in members]
            continue
        members.sort(key=lambda segment: segment.source_key != stored.source_key)
        ids = {segment.id for segment in members}
        links = [link for link in decode_links(stored.row.evidence) if link.run_id in ids and link.kind != "copy"]
        latest = [each for each in members if each.row.superseded == stored.row.superseded] or members
        runs.append(LinkedRun(members, stored.training, settings, latest, links, joined=[[each] for each in members]))
    return sorted(runs, key=lambda run: (run.row.log_dir, run.row.source_key, run.row.sequence or 0))


def _has_split(segments: Sequence[Segment]) -> bool:
    found = (correction_between(a.row, b.row) for a, b in combinations(segments, 2))
    return any(each and each.command == "split" for each in found)


def _join_parts(runs: list[LinkedRun]) -> list[LinkedRun]:
    joins_by_lead: defaultdict[LinkedRun, list[Decision]] = defaultdict(list)
    for family in _grouped(
        (run for run in runs if run.row.family), lambda run: (run.row.family, *run.row.source_key[::2])
    ):
        if len(files := _grouped(family, lambda run: run.row.log_dir)) > 1:
            for lead, part in parts.paired_parts(files):
                decision = decide_by(Pair(lead, part, are_paired_parts=True), PARTS)
                if decision and not _is_split_from(joins_by_lead[lead], part):
                    joins_by_lead[lead].append(decision)

    def joined(lead: LinkedRun, decisions: list[Decision]) -> LinkedRun:
        training = lead.training
        for decision in decisions:
            assert decision.pair.part is not None
            training = parts.add_part(training, decision.pair.part)
        return lead.joined_with([each.pair.second for each in decisions], training, [each.link() for each in decisions])

    return _with_joins_applied(runs, joins_by_lead, joined)


def _join_second_loggers(runs: list[LinkedRun], search: Search) -> list[LinkedRun]:
    """Join each log to at most one run in its run folder that a higher-priority logger recorded."""
    options: defaultdict[LinkedRun, list[Pair]] = defaultdict(list)
    for both in _pairs_of_runs(runs, search):
        better, lesser = sorted(both, key=lambda run: run.logger)
        pair = Pair(better, lesser, may_trust_folder=True)
        if pair.is_second_logger:
            options[pair.second].append(pair)
    joins_by_lead: defaultdict[LinkedRun, list[Decision]] = defaultdict(list)
    taken: set[LinkedRun] = set()
    for lesser in sorted((run for run in runs if run in options), key=lambda run: run.logger):
        decisions = (decide_by(pair, IN_ONE_FOLDER) for pair in options[lesser] if pair.first not in taken)
        fitting = [each for each in decisions if each and not _has_rival(joins_by_lead[each.pair.first], lesser)]
        if best := _likeliest(fitting, joins_by_lead):
            joins_by_lead[best.pair.first].append(best)
            taken.add(lesser)
    return _with_joins_applied(runs, joins_by_lead, _with_second_loggers)


def _likeliest(decisions: list[Decision], joins_by_lead: Mapping[LinkedRun, list[Decision]]) -> Decision | None:
    """Choose the run that a second logger's log should join.

    Return None if the likeliest candidates are tied and come from different logs. `joins_by_lead` maps each candidate
    run to the second loggers' logs that it has been given so far.
    """

    def rank(decision: Decision) -> tuple[bool, bool, bool, bool]:
        lead, lesser = decision.pair.first, decision.pair.second
        return (
            decision.rule is not IN_ONE_FOLDER[0],
            layout.stem(lead.row.log_dir) != layout.stem(lesser.row.log_dir),
            any(each.pair.second.row.source_key == lesser.row.source_key for each in joins_by_lead[lead]),
            lead.superseded != lesser.superseded,
        )

    if not decisions:
        return None
    best = min(decisions, key=lambda each: (rank(each), each.pair.first.logger))
    lead = best.pair.first
    tied = (each.pair.first for each in decisions if rank(each) == rank(best) and each.pair.first.logger == lead.logger)
    return (
        best
        if all(each.row.source_key == lead.row.source_key or each.fingerprint == lead.fingerprint for each in tied)
        else None
    )


def _has_rival(joined: list[Decision], lesser: LinkedRun) -> bool:
    """Return whether a log that was already `joined` to a run excludes `lesser` from it.

    It does if it has another id in the same tracker for the same steps, or if the user split the two.
    """
    own = tracker_id(lesser.row)
    others = (each.pair.second for each in joined if own and each.pair.second.row.format == lesser.row.format)
    is_taken = any(tracker_id(other.row) != own and other.late_start == lesser.late_start for other in others)
    return is_taken or _is_split_from(joined, lesser)


def _is_split_from(joined: list[Decision], run: LinkedRun) -> bool:
    return any(Pair(each.pair.second, run).is_split for each in joined)


def _with_second_loggers(lead: LinkedRun, decisions: list[Decision]) -> LinkedRun:
    training, links, unplaced = lead.training, [], dict(lead.unplaced)
    for decision in sorted(decisions, key=lambda each: each.pair.second.training.step_unit == "row"):
        lesser, aligned = decision.pair.second, decision.pair.aligned
        # Past the last checkpoint, a log without steps takes them from the other loggers.
        if lesser.training.step_unit == "row" and training is not lead.training:
            aligned = align(training, lesser.training) or aligned
        training = add_log(training, aligned.training if aligned else lesser.training, is_near=True)
        links.append(decision.link())
        if aligned and aligned.unplaced:
            unplaced[lesser.row.files[0]] = aligned.unplaced
    return replace(lead.joined_with([each.pair.second for each in decisions], training, links), unplaced=unplaced)


def _with_joins_applied(
    runs: list[LinkedRun],
    joins_by_lead: Mapping[LinkedRun, list[Decision]],
    join: Callable[[LinkedRun, list[Decision]], LinkedRun],
) -> list[LinkedRun]:
    """Apply the decided joins: replace each group of joined runs in `runs` with the one run that `join` makes of it.

    `joins_by_lead` maps the main run of each group to the decisions that add the group's other runs to it.
    """
    taken = {decision.pair.second for decisions in joins_by_lead.values() for decision in decisions}
    return [join(run, joins_by_lead[run]) if joins_by_lead.get(run) else run for run in runs if run not in taken]


def _pairs_of_runs(
    runs: Sequence[LinkedRun], search: Search, across_logs: bool = True
) -> list[tuple[LinkedRun, LinkedRun]]:
    """Turn the candidate pairs of segments into pairs of runs, in each of which the earlier start comes first.

    With `across_logs`, leave out the pairs of runs that share a log.
    """
    ordered = sorted(runs, key=lambda run: run.late_start or 0)
    place = {segment.id: at for at, run in enumerate(ordered) for segment in run.segments}
    places = {(*sorted((place[a], place[b])),) for a, b in search.pairs if a in place and b in place}
    pairs = ((ordered[a], ordered[b]) for a, b in sorted(places) if a != b)
    return [(a, b) for a, b in pairs if not across_logs or a.source_keys.isdisjoint(b.source_keys)]


def _pairs_of_a_kind(runs: Sequence[LinkedRun], search: Search) -> list[tuple[LinkedRun, LinkedRun]]:
    """Return the candidate pairs of two logs or of two trials. A trial is compared with a log in a later round."""
    return [(a, b) for a, b in _pairs_of_runs(runs, search) if a.is_trial == b.is_trial]


def _with_search_noted(run: LinkedRun, search: Search) -> LinkedRun:
    notes = ((each.id, search.cut_short[each.id]) for each in run.segments if each.id in search.cut_short)
    return run.with_links(*(changed(run.link_to(run, "cut_short", why), run_id=id, other_id=id) for id, why in notes))


def _grouped(items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    groups: dict[Hashable, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return list(groups.values())
