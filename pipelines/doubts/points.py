"""Doubts that the points of a loaded log raise, in any format."""

import re
from collections.abc import Sequence
from itertools import pairwise, starmap

import numpy as np

from runlake.pipelines.extract.databases import DatabaseFile
from runlake.pipelines.extract.detection.named_curves import has_trend
from runlake.pipelines.extract.file import File
from runlake.pipelines.model.arrays import rises
from runlake.pipelines.model.behaviour import behaviour_of
from runlake.pipelines.model.training import LOSS, Curve, Name, Training, first_step, last_step
from runlake.pipelines.model.vocabulary import (
    is_loss,
    is_measurement,
    is_outcome,
    is_schedule,
    is_score_name,
    snake,
    split_in,
)

LEAST_ROWS = 5
_SAMPLED_POINTS = 200
_FEW_POINTS = 2
_LEAST_FALL = 0.25
_LEAST_ROUNDS = 4
"""How many restarts in a row must begin at a lower loss to suggest one training. By chance, 1 log in 120 does."""
_STAGE_SHARE = 0.35
"""A restart looks like a second stage if its loss starts within this share of the previous fall from its end."""
_INTERVAL = re.compile(
    r"(^|_)(log|logging|print|display|disp)_(interval|every|freq|frequency|steps?|every_n_steps|period|iters?)$"
)


def doubt_lost_rows(file: File, trainings: Sequence[Training]) -> None:
    """Raise a doubt if the file has at least as many rejected rows or cells as it has loaded rows."""
    if file.rejected < LEAST_ROWS:
        return
    kept = sum(max(map(len, training.curves.values()), default=0) for training in trainings)
    if isinstance(file, DatabaseFile) and file.is_read:
        kept = file.loaded_rows  # `trainings` lacks the runs that have not changed.
    if file.rejected >= kept and file.rejects:
        faults = sorted(file.rejects, key=lambda reject: -reject.times)
        # Valid data that has no table, such as images, is recorded without its text, and is not the cause.
        reasons = {each.reason for each in faults if each.raw} or {each.reason for each in faults}
        reason = max(reasons, key=lambda r: (sum(e.times for e in faults if e.reason == r), r))
        lines = [(each.line, each.raw) for each in faults if each.reason == reason and each.raw]
        message = f"{file.rejected:,} rows or cells were set aside, and {kept:,} rows loaded: {reason.rstrip('.')}."
        lacks_steps = reason.startswith(("the step is", "the epoch is")) and not file.settings.every
        file.doubt("unread", message, {"every": 1} if lacks_steps else {}, lines=lines, count=file.rejected)


def doubt_training(file: File, trainings: Sequence[Training]) -> None:
    """Raise a doubt if the file may not be a training's log: it is Markdown, or shows no sign of learning."""
    if (
        file.settings.role
        or file.settings.pattern
        or (file.format and (file.format.is_cumulative or file.format.is_store))
    ):
        return
    curves = [each for training in trainings for each in training.curves.items()]
    losses = [curve for name, curve in curves if is_loss(name.metric)]
    if file.name.lower().endswith(".md"):
        message = "It is a document, which may quote a log that is loaded elsewhere or only in part."
        file.doubt("not_training", message, {"role": "ignore"}, unless="no other run")
    elif curves and not any(_shows_training(*each) for each in curves):
        keys = ", ".join(list(dict.fromkeys(curve.origins[0].key for _, curve in curves))[:5])
        said = f"It has no training loss or reward, only {keys}"
        scores = {name: curve for name, curve in curves if is_score_name(name.metric)}
        by_epoch = any(each.step_unit == "epoch" and last_step(each.curves) > _FEW_POINTS for each in trainings)
        by_epoch &= _longest(curves) > 1
        # With no counter, a few rows in order can as well be a ranking.
        is_short_list = all(each.step_unit == "row" for each in trainings) and _longest(curves) <= LEAST_ROWS
        if not is_short_list and (by_epoch or any(map(_has_trend, scores.values()))):
            if scores and all(name.split != "train" for name in scores):
                message = f"{said}. It may be the evaluations of a training nearby."
                file.doubt("same_run", message, {}, unless="no training beside it")
        elif scores or not any(_has_trend(each) for _, each in curves):
            file.doubt(
                "not_training", f"{said}, and shows no progress. It may be an evaluation.", {"role": "evaluation"}
            )
    elif losses and max(map(len, losses)) >= LEAST_ROWS and not any(map(_moves, losses)) and not _improves(curves):
        message = "Its loss never changes. It may be a rollout of a model that does not learn."
        file.doubt("not_training", message, {"role": "evaluation"})
    elif curves and _longest(curves) == 1 and len(trainings) > 2:
        message = f"Each of its {len(trainings):,} trainings has one step. It may be a table of trials."
        file.doubt("not_training", message, {"role": "evaluation"})
    elif curves and _longest(curves) == 1 and file.templates:
        message = (
            "It has one step. It may be an evaluation, or what is left on screen of a run that is logged elsewhere."
        )
        file.doubt("not_training", message, {"role": "evaluation"}, unless="no other run")


def _improves(curves: Sequence[tuple[Name, Curve]]) -> bool:
    """Return whether a reward or a score rises. An on-policy loss can stay at 0 while the policy learns."""
    outcomes = (curve for name, curve in curves if is_outcome(name.metric) or is_score_name(name.metric))
    return any(_has_trend(curve) and curve.value[-1] > curve.value[0] for curve in outcomes)


def _longest(curves: Sequence[tuple[Name, Curve]]) -> int:
    return max(len(curve) for _, curve in curves)


def _has_trend(curve: Curve) -> bool:
    return len(curve) > _FEW_POINTS and has_trend(curve.value[:: 1 + len(curve) // _SAMPLED_POINTS].tolist(), 0.4)


def doubt_restarts(file: File, trainings: Sequence[Training]) -> None:
    """Raise a doubt if a log was split into trainings where its steps restart, but its values suggest one training."""
    if len(trainings) < 2 or file.settings.resume is not None or not file.format:
        return
    if file.format.is_cumulative or file.format.is_store or any(each.group or not each.curves for each in trainings):
        return
    restarts = [(a, b) for a, b in pairwise(trainings) if first_step(b.curves) <= max(first_step(a.curves), 1)]
    reasons = list(filter(None, starmap(_why_one_training, restarts)))
    if len(restarts) >= _LEAST_ROUNDS and all(starmap(_starts_lower, restarts)):
        reasons = ["each starts at a lower loss than the one before, as the rounds of one training do"] * len(restarts)
    # The fix joins them all, so one odd start among many trainings is not enough.
    if reasons and 3 * len(reasons) >= len(restarts):
        message = f"Its {trainings[0].step_unit}s start again, and each start counts as a training. But {reasons[0]}."
        file.doubt("same_run", message, {"resume": True}, count=len(trainings), unless="one run")


def _starts_lower(earlier: Training, later: Training) -> bool:
    before, after = earlier.curves.get(LOSS), later.curves.get(LOSS)
    return before is not None and after is not None and bool(after.value[0] < before.value[0])


def _why_one_training(earlier: Training, later: Training) -> str | None:
    before, after = earlier.curves.get(LOSS), later.curves.get(LOSS)
    if before is not None and after is not None and len(before) > 1:
        start, end = before.value[0], float(np.median(before.value[-max(1, len(before) // 10) :]))
        if start - end > _LEAST_FALL * abs(start) and end - (start - end) < after.value[0] < end + _STAGE_SHARE * (
            start - end
        ):
            return f"the loss goes on at {after.value[0]:.4g} after ending near {end:.4g}, as in a second stage"
    lengths = [max(map(len, each.curves.values())) for each in (earlier, later)]
    if min(lengths) <= _FEW_POINTS and max(lengths) >= LEAST_ROWS:
        return "one of them has almost no steps"
    return None


def _shows_training(name: Name, curve: Curve) -> bool:
    if name.split != "train":
        return False
    is_named_so = split_in(curve.origins[0].key) == "train"
    return is_named_so or is_loss(name.metric) or is_outcome(name.metric) or is_schedule(name.metric)


def _moves(curve: Curve) -> bool:
    return bool((curve.value != curve.value[0]).any())


def doubt_steps(file: File, trainings: Sequence[Training]) -> None:
    if file.settings.every or file.settings.step or (file.format and file.format.is_cumulative):
        return
    for training in trainings:
        if training.replaced:
            _doubt_shared_steps(file, training)
        if training.step_unit == "row":
            _doubt_row_numbers(file, training)


def _doubt_shared_steps(file: File, training: Training) -> None:
    """Raise a doubt about the step if a third or more of a score's values were replaced by others at the same step."""
    for name, replaced in training.replaced.items():
        kept = len(training.curves.get(name, ()))
        if len(replaced) >= max(LEAST_ROWS, kept / 2) and is_score_name(name.metric):
            message = (
                f"{replaced.origins[0].key} has several values for one {training.step_unit}, so {len(replaced):,} of "
                f"{len(replaced) + kept:,} went to `replaced_points`. The real step may be another number in the log."
            )
            file.doubt("guessed_step", message, {"every": 1}, count=len(replaced))


def _doubt_row_numbers(file: File, training: Training) -> None:
    """Raise a doubt about using row numbers as steps, if a column or a logging interval suggests the real steps."""
    rows = max(map(len, training.curves.values()), default=0)
    if rows < LEAST_ROWS:
        return
    said = "It has no step that runlake knows, so its rows are numbered."
    for name, curve in training.curves.items():
        values, key = curve.value[:_SAMPLED_POINTS], curve.origins[0].key
        is_counter = len(curve) == rows and rises(values) and behaviour_of(values) == "counter"
        if is_counter and not is_measurement(name.metric) and (values != curve.step[: len(values)]).any():
            message = f"{said} {key} counts up, and may be the step."
            file.doubt("guessed_step", message, {"step": key}, count=rows, unless="another log has steps")
            return
    for key, value in training.params.items():
        if type(value) is int and 1 < value < 10**9 and _INTERVAL.search(snake(key)):
            message = f"{said} Its param {key} suggests they are {value} steps apart."
            file.doubt("guessed_step", message, {"every": value}, count=rows, unless="another log has steps")
            return
