"""Decides whether a run is known to be unfinished. Only such a run can stall, since any other may simply be done."""

import re
from collections.abc import Mapping
from functools import lru_cache

import numpy as np

from runlake.pipelines.checks.params import param_row
from runlake.pipelines.model.arrays import Floats, Ints
from runlake.pipelines.model.rows import Row
from runlake.pipelines.model.training import Name, Param, Training
from runlake.pipelines.model.vocabulary import planned_unit, snake

_EARLY_STOPPING = re.compile(r"(?i)early[_ -]?stop")
_OF_A_SCHEDULER = re.compile(r"sched|plateau|(?:^|_)lr_")
_OFF = frozenset({"", "0", "-1", "false", "none", "null"})
_RECENT_POINTS = 1000


def has_work_left(
    training: Training, metrics: Mapping[Name, Row], last_step: int | None, plan: int | None, last_epoch: float | None
) -> bool:
    """Tell whether the run should log more: its tracker never closed it, or its plan has room for another point.

    `plan` is the planned number of steps, and `metrics` has each curve's row of `run_metrics`. A pruned trial has no
    work left, nor has a run short of its plan that may have stopped early.
    """
    if training.metadata.is_pruned:
        return False
    if training.metadata.status == "incomplete":
        return True
    if not training.curves:
        return False
    densest = max(training.curves.values(), key=len)
    if plan is not None and last_step is not None:
        is_due = _is_point_due(densest.step, last_step, plan)
    elif last_epoch is not None and (epochs := _planned_epochs(training.params)):
        # Loggers count epochs from 0 or from 1, so the plan's last but one may be the end.
        is_due = last_epoch + max(_stride(densest.epoch), 1) < epochs
    else:
        return False
    return is_due and not _may_have_stopped_early(training, metrics)


def _is_point_due(steps: Ints, last_step: int, plan: int) -> bool:
    """Tell whether a finished run would have logged again.

    With a point every 300 steps of 1,000, 900 is the last. `steps` are the steps logged so far, and `plan` is the
    planned number of steps.
    """
    following = int(steps[-1]) + (_stride(steps) or int(steps[0]) or 1)
    return last_step < plan and (following < plan if steps[0] == 0 else following <= plan)


def _stride(counter: Ints | Floats) -> float:
    """Return the latest increase of a counter, or 0 if it shows none."""
    rises = np.diff(counter[-_RECENT_POINTS:])
    rises = rises[rises > 0]
    return float(rises[-1]) if len(rises) else 0


def _planned_epochs(params: Mapping[str, Param]) -> float | None:
    stated = (param_row(value)[1] for key, value in params.items() if _kind(key) == "epochs")
    return min((epochs for epochs in stated if epochs and epochs > 0), default=None)


def _may_have_stopped_early(training: Training, metrics: Mapping[Name, Row]) -> bool:
    """Tell whether early stopping is on, and some evaluation metric has not improved for as long as its patience."""
    patiences, is_on = [], False
    for key, value in training.params.items():
        if _kind(key) == "patience" and (patience := param_row(value)[1]) and patience > 0:
            patiences.append(patience)
        elif _kind(key) == "early_stopping":
            is_on |= str(value).lower() not in _OFF
        elif isinstance(value, str) and "class_path" in key:
            is_on |= _EARLY_STOPPING.search(value) is not None
    if not (patiences or is_on):
        return False
    waits = (
        np.count_nonzero(training.curves[name].step > row["best_step"])
        for name, row in metrics.items()
        if name.split in ("eval", "test") and row["best_step"] is not None
    )
    return any(wait >= min(patiences, default=1) for wait in waits)


@lru_cache(maxsize=1 << 14)
def _kind(key: str) -> str | None:
    name = snake(key)
    if "patience" in name:
        return None if _OF_A_SCHEDULER.search(name) else "patience"
    if _EARLY_STOPPING.search(name):
        return "early_stopping"
    return "epochs" if planned_unit(key) == "epoch" else None
