"""The linker's last round: joins each trial of a tuner to the run that its own logs make."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from runlake.pipelines.link.compose.loggers import add_log, on_axis_of
from runlake.pipelines.link.rules import OF_A_TRIAL, TIED_TRIALS, Decision
from runlake.pipelines.link.run import LinkedRun
from runlake.pipelines.model.training import Curve


def join_trials(runs: Sequence[LinkedRun], decisions: Sequence[Decision]) -> list[LinkedRun]:
    """Join a tuner's trial and a run if each fits the other better than any other does. Other fits become doubts."""
    fits: defaultdict[LinkedRun, list[Decision]] = defaultdict(list)
    for each in (each for each in decisions if each.verdict in ("same", "maybe") and each.rule in OF_A_TRIAL):
        fits[each.pair.first].append(each)
        fits[each.pair.second].append(each)

    def is_best(decision: Decision, run: LinkedRun) -> bool:
        return all(each is decision or _rank(decision) < _rank(each) for each in fits[run])

    shared = {segment.source_key for run in runs for segment in run.segments if segment.row.superseded}
    changed: dict[LinkedRun, LinkedRun | None] = {}
    best = [min(own, key=_rank) for run, own in fits.items() if run.is_trial]
    for decision in best:
        log, trial = decision.pair.log_and_trial
        if decision.verdict == "same" and is_best(decision, log) and is_best(decision, trial):
            changed[log], changed[trial] = _joined(decision, shares_log=log.row.source_key in shared), None
    for decision in best:
        log, trial = decision.pair.log_and_trial
        if log not in changed and trial not in changed:
            reason = decision.reason if decision.verdict == "maybe" else f"{decision.reason}, {TIED_TRIALS}"
            changed[trial] = trial.with_links(trial.link_to(log, "maybe", reason))
    return [found for run in runs if (found := changed.get(run, run))]


def _rank(decision: Decision) -> tuple[int, bool]:
    return OF_A_TRIAL.index(decision.rule), not decision.pair.has_trial_number


def _joined(decision: Decision, shares_log: bool) -> LinkedRun:
    """Join a trial and its log on the log's step axis.

    The log names the run, unless several trials share that log. `shares_log` says that they do.
    """
    log, trial = decision.pair.log_and_trial
    spread = {name: _at_steps_of(log, curve, name.split) for name, curve in trial.training.curves.items()}
    training = add_log(log.training, on_axis_of(log, trial) or replace(trial.training, curves=spread), is_better=True)
    if shares_log:
        return trial.joined_with([log], training, [log.link_to(trial, "same", decision.reason)], trial.latest)
    return log.joined_with([trial], training, [trial.link_to(log, "same", decision.reason)])


def _at_steps_of(log: LinkedRun, curve: Curve, split: str) -> Curve:
    """Move a trial's curve to the log's steps.

    A final result goes to the last step. Intermediate reports go to the log's evaluation steps if there are equally
    many, and otherwise keep their own.
    """
    if split == "summary":
        return replace(curve, step=np.array([max(log.last_step, 0)]))
    evaluations = (own.step for name, own in log.training.curves.items() if name.split == "eval")
    return replace(curve, step=next((steps for steps in evaluations if len(steps) == len(curve)), curve.step))
