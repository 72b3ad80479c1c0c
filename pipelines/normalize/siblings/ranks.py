"""The processes of one distributed training. The first gives the metrics, and another's own values get its number."""

from dataclasses import replace

import numpy as np

from runlake.pipelines.extract.log import Log, Series
from runlake.pipelines.model.arrays import Floats, same
from runlake.pipelines.model.training import Curve, Curves, Name, Training

# Processes that exchange gradients log each step at the same moment. Separate trainings drift apart.
_LOCKSTEP_S = 0.5
_LOCKSTEP_POINTS = 10
_LOCKSTEP_DURATION_S = 30


def name_ranks_apart(logs: list[Log]) -> list[Log]:
    """For files whose names give no rank, in the order in which they began: those in lockstep are ranks."""
    named, first, rank = logs[:1], 0, 0
    for index, log in enumerate(logs[1:], start=1):
        if _in_lockstep(logs[first], log):
            rank += 1
            values = {column.key: column.values for column in logs[first].numbers}
            own = [column for column in log.numbers if not _repeats(column.values, values.get(column.key))]
            named.append(replace(log, numbers=[_of_rank(column, rank) for column in own], purges=[]))
        else:
            first, rank = index, 0
            named.append(log)
    return named


def _in_lockstep(first: Log, other: Log) -> bool:
    if first.step is None or other.step is None or first.wall_time is None or other.wall_time is None:
        return False
    if not first.numbers or not other.numbers or abs(first.wall_time[0] - other.wall_time[0]) > _LOCKSTEP_S:
        return False
    ours, theirs = (max(log.numbers, key=lambda column: len(column.rows)) for log in (first, other))
    count = min(len(ours.rows), len(theirs.rows))
    here, there = ours.rows[:count], theirs.rows[:count]
    return bool(
        (ours.key, ours.split) == (theirs.key, theirs.split)
        and count >= _LOCKSTEP_POINTS
        and np.array_equal(first.step[here], other.step[there])
        and np.ptp(first.wall_time[here]) >= _LOCKSTEP_DURATION_S
        and np.quantile(np.abs(first.wall_time[here] - other.wall_time[there]), 0.9) <= _LOCKSTEP_S
    )


def _repeats(values: Floats, model: Floats | None) -> bool:
    return model is not None and len(values) <= len(model) and bool(same(values, model[: len(values)]).all())


def _of_rank(column: Series, rank: int) -> Series:
    return replace(column, key=f"{column.key}/rank{rank}", name=f"{column.label}/rank{rank}")


def as_rank(training: Training, rank: int, first: Training) -> Training:
    """`training` without the curves that repeat those of `first`, and with the others named by the rank."""

    def own(curves: Curves, model: Curves) -> Curves:
        return {
            Name(name.split, f"{name.metric}_rank{rank}"): _keyed(curve, rank)
            for name, curve in curves.items()
            if name not in model or not repeats(curve, model[name])
        }

    return replace(training, curves=own(training.curves, first.curves), replaced=own(training.replaced, first.replaced))


def repeats(curve: Curve, model: Curve) -> bool:
    """Whether `model` begins with all the points of `curve`."""
    return np.array_equal(curve.step, model.step[: len(curve)]) and _repeats(curve.value, model.value)


def _keyed(curve: Curve, rank: int) -> Curve:
    return replace(curve, origins=tuple(origin._replace(key=f"{origin.key}/rank{rank}") for origin in curve.origins))
