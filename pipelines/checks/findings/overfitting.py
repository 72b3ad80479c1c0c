"""An evaluation loss that rises while the training loss still falls."""

import math
from collections.abc import Iterator

import numpy as np

from runlake.pipelines.checks.check import Run
from runlake.pipelines.checks.finding import Finding, finite_points, label, median, noise_of
from runlake.pipelines.checks.findings.scores import is_overall, is_score
from runlake.pipelines.model.arrays import Floats, Ints
from runlake.pipelines.model.training import EVAL_LOSS, LOSS, Name
from runlake.pipelines.model.vocabulary import is_loss

_LONG = 20
_RISE = 0.1
_LEAST_RISE = 0.02
_CLIMB = 4


def find(run: Run) -> Iterator[Finding]:
    # DeiT, MAE and their many descendants call the validation set `test`.
    name = EVAL_LOSS if EVAL_LOSS in run.curves else Name("test", "loss")
    row = run.metrics.get(name)
    if not row or LOSS not in run.losses or row["goal"] != "min" or row["best_value"] is None:
        return
    best, best_step = row["best_value"], row["best_step"]
    if best <= 0 or row["last_value"] < (1 + _LEAST_RISE) * best:
        return
    step, value = finite_points(run.curves[name])
    at = int(value.argmin())
    tail = value[at + 1 :][-max(len(value) // 10, 2) :]
    if len(tail) < 2:
        return
    # The lowest of many noisy values is luck, so the rise is measured from the level around it.
    level, rise = best, _RISE * best
    if len(value) >= _LONG:
        level = median(value[max(at - 2, 0) : at + 3])
        # Where little can be learned, a small rise undoes most of it.
        rise = min(_RISE * level, max(_LEAST_RISE * level, 0.5 * (value[0] - level), 6 * noise_of(value)))
    rise = max(rise, 3 * noise_of(value))
    if min(median(tail), tail[-2:].min()) < level + rise and not _climbs(value, level, rise):
        return
    train_step, train = finite_points(run.curves[LOSS])
    then, now = (_level_at(train_step, train, when) for when in (best_step, int(step[-1])))
    if not 0 <= now < 0.95 * then:
        return
    unit = run.step_unit
    message = (
        f"{label(name)} rose from {best:.4g} at {unit} {best_step:,} to {value[-1]:.4g} at {unit} {step[-1]:,}, "
        f"while {label(LOSS)} fell from {then:.4g} to {now:.4g}."
    )
    if better := _peaks_later(run, name.split, (best_step + int(step[-1])) // 2):
        advice = f"{label(better)} was best later, at {unit} {run.metrics[better]['best_step']:,}: choose by that."
        yield Finding("info", f"{message} But {advice}", name, best_step)
        return
    if score := _best_at_end(run, best_step):
        advice = f"But {label(score)} is at its best at the end: compare the checkpoints by the score that matters."
    else:
        advice = "Use the earlier checkpoint, stop sooner, or add data or regularisation."
    yield Finding("warning", f"{message} {advice}", name, best_step)


def _climbs(value: Floats, level: float, rise: float) -> bool:
    """Tell whether the last four evaluations each got worse, ending `rise` above `level`, as before an early stop."""
    is_steady = len(value) > _CLIMB and (np.diff(value[-_CLIMB - 1 :]) > 0).all()
    return bool(is_steady and value[-1] >= level + rise and value[-2] >= level + rise / 2)


def _level_at(step: Ints, value: Floats, when: int) -> float:
    at, reach = min(int(step.searchsorted(when)), len(step) - 1), min(len(step) // 40, 500)
    return median(value[max(at - reach, 0) : at + reach + 1]) if len(step) else math.nan


def _peaks_later(run: Run, split: str, step: int) -> Name | None:
    """Return a score of `split`, other than a loss, whose best value comes after `step`, or None."""
    best_steps = {
        name: row["best_step"]
        for name, row in run.metrics.items()
        if name.split == split and is_score(name, run) and row["points"] > 2 and row["best_step"] is not None
    }
    # Among the scores of many classes, one always peaks late.
    scores = [name for name in best_steps if is_overall(name.metric)] or list(best_steps)
    return next((name for name in scores if best_steps[name] > step), None)


def _best_at_end(run: Run, since: int) -> Name | None:
    """Find a measure of quality on held-out data that has changed, and whose last value, after `since`, is its best.

    `since` is a step. Return None if there is no such metric.
    """
    for name, row in run.metrics.items():
        is_quality = name.split in ("eval", "test") and row["goal"] and not is_loss(name.metric)
        has_changed = row["min_value"] != row["max_value"]
        if is_quality and has_changed and row["last_step"] > since and row["last_value"] == row["best_value"]:
            return name
    return None
