"""One row for each curve, and the columns of `runs` that follow from the training alone."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from runlake.pipelines.checks.curve_statistics import CurveStatistics, statistics_of
from runlake.pipelines.checks.goals import Goal, goal_of
from runlake.pipelines.checks.hyperparameters import hyperparameters
from runlake.pipelines.checks.losses import LossCurve, falling_losses, loss_curves
from runlake.pipelines.checks.main_metric import main_metric
from runlake.pipelines.checks.params import model_of, param_row
from runlake.pipelines.checks.totals import TokenCounter, clock_span, runtime_of, token_counters
from runlake.pipelines.checks.work_left import has_work_left
from runlake.pipelines.model.rows import Row, microseconds
from runlake.pipelines.model.training import EVAL_LOSS, LOSS, Name, Training
from runlake.pipelines.model.vocabulary import is_loss, planned_unit
from runlake.pipelines.normalize.axes.units import may_have_own_counter, unit_of
from runlake.pipelines.settings import Settings
from runlake.schemas.stored import FINAL_EVALUATION


@dataclass(frozen=True)
class RunSummary:
    run: Row
    by_name: dict[Name, Row]
    """Each curve's row of `run_metrics`."""
    token_counters: list[TokenCounter]
    losses: list[Name]
    """The training losses that ought to fall."""
    loss_curves: list[LossCurve]
    ended_at: float | None
    """When its last point was logged."""

    @property
    def metrics(self) -> list[Row]:
        return list(self.by_name.values())


def summarise(
    training: Training, settings: Settings, statistics: Mapping[int, CurveStatistics] | None = None
) -> RunSummary:
    """Summarise a training. `statistics` is the result of `statistics_of` for a whole batch, which is faster."""
    curves, goals = training.curves, _goals(training, settings)
    if statistics is None or not all(id(curve) in statistics for curve in curves.values()):
        statistics = statistics_of(curves.values())
    rows = {name: _curve_row(name, statistics[id(curve)], goal_of(name, goals)) for name, curve in curves.items()}
    with np.errstate(all="ignore"):
        _mark_main_metric(training, rows, settings)
        counters = token_counters(training)
        losses = falling_losses(training)
        started_at, ended_at = clock_span(training)
        run = _run_row(training, rows, counters, started_at, ended_at)
        return RunSummary(run, rows, counters, losses, list(loss_curves(training, losses)), ended_at)


def _goals(training: Training, settings: Settings) -> Mapping[str, str]:
    """Return the goals (`min` or `max`) that overrule what metrics' names imply: the user's, and then a tuner's."""
    stated = (training.metadata.objectives or {}).items()
    return {**{key: goal for key, goal in stated if key.partition("/")[2] not in settings.goals}, **settings.goals}


def _curve_row(name: Name, statistics: CurveStatistics, goal: Goal | None) -> Row:
    curve, final_level, non_finite, mean, lowest_at, highest_at = statistics
    step, value = curve.step.item, curve.value.item
    low = high = best_value = best_step = None
    if mean is not None and lowest_at is not None and highest_at is not None:
        low, high = value(lowest_at), value(highest_at)
        mean = min(max(mean, low), high)
        if goal:
            best_value, best_step = (low, step(lowest_at)) if goal == "min" else (high, step(highest_at))
    return {
        "split": name.split,
        "metric": name.metric,
        "points": len(curve.step),
        "non_finite": non_finite,
        "first_step": step(0),
        "last_step": step(-1),
        "first_value": value(0),
        "last_value": value(-1),
        "min_value": low,
        "max_value": high,
        "mean_value": mean,
        "goal": goal,
        "best_value": best_value,
        "best_step": best_step,
        "rank_value": final_level if name.split == "train" else value(-1) if best_value is None else best_value,
        "main_reason": None,
        "main_goal": None,
        "replaces_loss": None,
    }


def _mark_main_metric(training: Training, rows: dict[Name, Row], settings: Settings) -> None:
    if main := main_metric(training, rows, settings):
        row = rows[main.name]
        row.update(main_reason=main.reason, main_goal=main.goal, replaces_loss=main.replaces_loss)
        if main.goal and main.name.split != "train" and row["min_value"] is not None:
            row["rank_value"] = row[f"{main.goal}_value"]


def _best_eval_loss(rows: dict[Name, Row]) -> float | None:
    final = (name for name in rows if name.split == "summary" and re.fullmatch(f"{FINAL_EVALUATION}loss", name.metric))
    lowest = (rows[name]["min_value"] for name in (EVAL_LOSS, *final) if name in rows)
    return min((value for value in lowest if value is not None), default=None)


def _run_row(
    training: Training,
    rows: dict[Name, Row],
    counters: list[TokenCounter],
    started_at: float | None,
    ended_at: float | None,
) -> Row:
    metadata = training.metadata
    reached, by_epoch = _whole(metadata.last_step, 0), training.step_unit == "epoch"
    logged = [
        int(curve.step[-1])
        for curve in training.curves.values()
        if reached is None
        or not (may_have_own_counter(curve.origins[0].key, by_epoch) or unit_of(curve, training) != training.step_unit)
    ]
    last_step = max(logged if reached is None else [reached, *logged], default=None)
    max_steps = _planned_steps(training)
    progress = None
    if last_step is not None and max_steps is not None:
        progress = 1.0 if _has_reached(training, last_step, max_steps) else last_step / max_steps
    status, last_epoch = _status(training, progress), _last_epoch(training, last_step)
    return {
        "status": status,
        "has_work_left": status in ("incomplete", "unknown")
        and has_work_left(training, rows, last_step, max_steps, last_epoch),
        "model": model_of(training.params),
        "step_unit": training.step_unit,
        "last_step": last_step,
        "max_steps": max_steps,
        "progress": progress,
        "last_epoch": last_epoch,
        "points": sum(row["points"] for row in rows.values()),
        "final_loss": rows[LOSS]["last_value"] if LOSS in rows else None,
        "best_eval_loss": _best_eval_loss(rows),
        "tokens": _whole(counters[0].total if counters else metadata.tokens, 1),
        "runtime_s": _positive(runtime_of(training, started_at, ended_at)),
        "total_flos": _positive(metadata.total_flos),
        "reported_train_batch_size": _whole(metadata.train_batch_size, 1),
        "reported_best_metric": metadata.best_metric,
        "reported_best_checkpoint": metadata.best_checkpoint,
        "started_at": microseconds(_positive(started_at and round(started_at, 6))),
        **hyperparameters(training.params),
    }


def _status(training: Training, progress: float | None) -> str:
    stated = training.metadata.status
    if stated in ("finished", "failed"):
        return stated
    if progress is None:
        return stated or "unknown"
    return "finished" if progress == 1 else "incomplete"


def _planned_steps(training: Training) -> int | None:
    """Return the planned length of the run in its `step_unit`, from its metadata or its params, or None."""
    if training.step_unit == "step" and training.metadata.max_steps is not None:
        return _whole(training.metadata.max_steps, 1)
    stated = (value for key, value in sorted(training.params.items()) if planned_unit(key) == training.step_unit)
    return next((plan for value in stated if (plan := _whole(param_row(value)[1], 1))), None)


def _has_reached(training: Training, last_step: int, max_steps: int) -> bool:
    """Tell whether the run completed its planned steps, allowing for counting from 0 and for whole RL updates."""
    trained = [curve for name, curve in training.curves.items() if name.split == "train"]
    if last_step >= max_steps or not trained:
        return last_step >= max_steps
    steps = max(trained, key=len).step
    first, *rest = steps[:2].tolist()
    # A count from 0 is logged at step 0, or every 20 steps at 19, 39, ...
    if last_step == max_steps - 1 and (first == 0 or rest == [2 * first + 1]):
        return True
    # A plan in environment steps is rounded down to whole updates, each of which takes a rollout of many steps.
    in_timesteps = any("timesteps" in key and planned_unit(key) for key in training.params)
    # Episodes end at steps of their own, while losses are logged with each update.
    updated = [curve for name, curve in training.curves.items() if is_loss(name.metric)] or trained
    strides = (np.diff(curve.step[-3:]) for curve in updated) if in_timesteps else ()
    update = min((int(each[0]) for each in strides if len(each) == 2 and each[0] == each[1] > 1), default=0)
    return max_steps - last_step < update


def _last_epoch(training: Training, last_step: int | None) -> float | None:
    epochs = [training.metadata.last_epoch, *(float(curve.epoch[-1]) for curve in training.curves.values())]
    known = [epoch for epoch in epochs if epoch is not None and math.isfinite(epoch)]
    if known:
        return float(max(known))
    return float(last_step) if training.step_unit == "epoch" and last_step is not None else None


def _whole(number: float | None, least: int) -> int | None:
    # The Trainer writes 2^63 - 1 for "no limit".
    return int(number) if number is not None and least <= number < 2**63 - 1 else None


def _positive(number: float | None) -> float | None:
    return float(number) if number is not None and 0 < number < math.inf else None
