"""The rounds of the linker that join the attempts of a training: first within one log, and later across logs."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from msgspec.structs import replace as changed

from runlake.pipelines.link import thresholds
from runlake.pipelines.link.compose.attempts import curves_so_far, cut_step, join_attempts
from runlake.pipelines.link.launches import launch_of
from runlake.pipelines.link.pair import Pair
from runlake.pipelines.link.rules import Decision, decide
from runlake.pipelines.link.run import LinkedRun
from runlake.pipelines.model.links import Link
from runlake.pipelines.model.training import Curves, last_step

_MAX_STATES_TRIED = 64


@dataclass(eq=False)
class _Chain:
    """The attempts of one training so far, oldest first."""

    attempts: list[LinkedRun]
    curves: Curves
    """The chain's joined curves, limited to the few that the next attempt is compared with."""
    cuts: list[int | None] = field(default_factory=list)
    links: list[Link] = field(default_factory=list)

    @staticmethod
    def of(run: LinkedRun) -> "_Chain":
        return _Chain([run], run.training.curves)

    def add(self, run: LinkedRun, link: Link, whole_histories: bool = False) -> None:
        cut = cut_step(self.attempts[-1].training, run.training, last_step(self.curves), whole_histories)
        compared = run.comparable or run.training.curves
        earlier, later = (
            {name: curves[name] for name in compared if name in curves} for curves in (self.curves, run.training.curves)
        )
        self.curves = curves_so_far(earlier, later, cut) or self.curves
        self.attempts.append(run)
        self.cuts.append(cut)
        self.links.append(link)

    def run(self) -> LinkedRun:
        first, *later = self.attempts
        if not later:
            return first.with_links(*self.links)
        training = join_attempts([each.training for each in self.attempts], self.cuts)
        return first.joined_with(later, training, self.links, later[-1].latest)


def join_attempts_in_logs(runs: Sequence[LinkedRun]) -> list[LinkedRun]:
    """Join the segments of one log, given oldest first, wherever one resumes an earlier one."""
    chains = [_Chain.of(runs[0])]
    for run in runs[1:]:
        pairs = {chain: Pair(chain.attempts[-1], run, chain.curves) for chain in chains[-1:]}
        # Saved states of several trainings lie side by side, so any of them may go on.
        if is_cumulative := pairs[chains[-1]].is_cumulative:
            pairs |= {chain: Pair(chain.attempts[-1], run) for chain in chains[-2:-_MAX_STATES_TRIED:-1]}
        decisions = {chain: decide(pair) for chain, pair in pairs.items()}
        resumed = [chain for chain, decision in decisions.items() if decision.verdict == "resume"]
        if resumed:
            chain = max(resumed, key=lambda each: is_cumulative and pairs[each].extends_history)
            chain.add(run, decisions[chain].link(), is_cumulative)
        else:
            last = decisions[chains[-1]]
            chains.append(_Chain.of(run))
            chains[-1].links += [last.link()] if last.verdict in ("fork", "maybe") else []
    return [chain.run() for chain in chains]


def join_resumes(runs: Sequence[LinkedRun], pairs: Sequence[Pair]) -> list[LinkedRun]:
    """Join each run with the run from another log that provably resumes it.

    `pairs` are the candidates, each with the earlier run first. If several runs continue from one, they are marked as
    forks and stay separate.
    """
    parents, doubts = _parents(pairs)
    children: defaultdict[LinkedRun, list[Decision]] = defaultdict(list)
    for decision in parents.values():
        children[decision.pair.first].append(decision)
    chains = {run: _Chain.of(run.with_links(*doubts[run])) for run in runs}
    roots = dict(chains)
    for parent in sorted(children, key=lambda run: run.late_start or 0):
        attempts = _attempts_after(children[parent], children)
        for decision in attempts:
            child = decision.pair.second
            chains[parent].add(roots.pop(child).attempts[0], changed(decision.link(), kind="resume"))
            chains[child] = chains[parent]
        for decision in children[parent]:
            if decision not in attempts:
                roots[decision.pair.second].links.append(changed(decision.link(), kind="fork"))
    return [chain.run() for chain in roots.values()]


def _parents(pairs: Sequence[Pair]) -> tuple[dict[LinkedRun, Decision], defaultdict[LinkedRun, list[Link]]]:
    """Find the run that each late-starting run provably continues from.

    Return those decisions by the later run, and `maybe` links for the runs whose parent is unproven or ambiguous.
    """
    earlier: defaultdict[LinkedRun, list[Pair]] = defaultdict(list)
    for pair in pairs:
        earlier[pair.second].append(pair)
    parents: dict[LinkedRun, Decision] = {}
    doubts: defaultdict[LinkedRun, list[Link]] = defaultdict(list)
    for run in sorted(earlier, key=lambda run: run.late_start or 0):
        from_scratch = [
            _launch_order(each.first) for each in earlier[run] if each.is_later_launch and not each.first.late_start
        ]
        last_from_scratch = max(from_scratch, default=())
        decisions = [
            decide(
                replace(pair, launched_between=True)
                if pair.is_later_launch and _launch_order(pair.first) < last_from_scratch
                else pair
            )
            for pair in earlier[run]
        ]
        # If candidate B resumes candidate A, only B can be the parent.
        resumed = (parents.get(each.pair.first) for each in decisions if each.pair.fit)
        outdated = {each.pair.first for each in resumed if each and each.verdict == "resume"}
        decisions = sorted((each for each in decisions if each.pair.first not in outdated), key=_parent_rank)
        proven = [each for each in decisions if each.verdict in ("resume", "fork")]
        if proven and not (rival := _rival(proven[0], decisions)):
            parents[run] = proven[0]
        elif proven and rival:
            reason = f"{proven[0].reason}, but it fits {rival.name} as well"
            doubts[run].append(changed(proven[0].link(), kind="maybe", reason=reason))
        else:
            doubts[run] += [each.link() for each in decisions if each.verdict == "maybe"][:1]
    return parents, doubts


def _parent_rank(decision: Decision) -> tuple[bool, bool, bool, bool, bool, float, str]:
    """Return a sort key for candidate parents: the strongest proof first, then the one that stopped nearest."""
    pair = decision.pair
    stopped = abs(pair.first.last_step - (pair.second.late_start or 0))
    proof = not pair.names_checkpoint, not pair.repeats_values, not pair.is_next_launch
    return *proof[:2], bool(pair.changed_settings), proof[2], not pair.is_later_launch, stopped, pair.first.row.path


def _rival(best: Decision, decisions: Sequence[Decision]) -> LinkedRun | None:
    """Find another candidate parent with the same kind of evidence as `best`, which makes `best` ambiguous.

    Return None if there is none.
    """
    chosen = best.pair
    for pair in (each.pair for each in decisions if each is not best and not each.pair.is_split):
        if pair.changed_settings and not chosen.changed_settings:
            continue
        if chosen.names_checkpoint:
            is_rival = pair.names_checkpoint
        elif chosen.repeats_values:
            is_rival = pair.repeats_values and not chosen.is_next_launch
        else:
            is_alike = pair.is_later_launch or (pair.is_called_a_resume and not chosen.is_next_launch)
            is_rival = is_alike and pair.began_where_first_stopped and not pair.goes_back_on_finished
        if is_rival:
            return pair.first
    return None


def _attempts_after(continuations: Sequence[Decision], children: dict[LinkedRun, list[Decision]]) -> list[Decision]:
    """Choose which continuations of one run to join to it: the last resume, after any short failed tries.

    Return an empty list if there is no resume, or a second real one: the continuations are then forks. `children` has
    the continuations of every run.
    """
    resumes = [each for each in continuations if each.verdict == "resume"]
    if not resumes:
        return []
    last = max(resumes, key=lambda each: _launch_order(each.pair.second))

    def is_failed_try(decision: Decision) -> bool:
        pair = decision.pair
        is_short = _length(pair.second) < thresholds.RETRY_SHARE * _length(last.pair.second)
        is_alike = not (pair.changed_settings or pair.has_other_id or pair.second in children)
        retry = Pair(pair.second, last.pair.second)
        return is_short and is_alike and retry.is_later_launch and not retry.is_split

    tries = sorted(filter(is_failed_try, continuations), key=lambda each: _launch_order(each.pair.second))
    return [*tries, last] if all(each is last or each in tries for each in resumes) else []


def _launch_order(run: LinkedRun) -> tuple[float, ...]:
    return launch_of(run.row.path).order


def _length(run: LinkedRun) -> int:
    return run.last_step - (run.late_start or 0)
