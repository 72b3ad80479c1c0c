"""Keep apart the processes, or ranks, of one distributed training.

The first rank supplies the metrics. A series of another rank is kept only if it differs, with the rank in its name.
"""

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
    """Find the logs that ran in lockstep with an earlier log, and rename their series as those of further ranks.

    This is for files whose names state no rank. `logs` must be in order of start time.
    """
    named, first, rank = logs[:1], 0, 0
    for index, log in enumerate(logs[1:], start=1):
        if _in_lockstep(logs[first], log):
            rank += 1
            values = {column.key: column.values for column in logs[first].numbers}
            own = [column for column in log.numbers if not _is_prefix(column.values, values.get(column.key))]
            named.append(replace(log, numbers=[_of_rank(column, rank) for column in own], purges=[]))
        else:
            first, rank = index, 0
            named.append(log)
    return named


def _in_lockstep(first: Log, other: Log) -> bool:
    """Return whether two logs recorded the same steps at the same moments, for long enough to rule out chance."""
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


def _is_prefix(values: Floats, reference: Floats | None) -> bool:
    return (
        reference is not None and len(values) <= len(reference) and bool(same(values, reference[: len(values)]).all())
    )


def _of_rank(column: Series, rank: int) -> Series:
    return replace(column, key=f"{column.key}/rank{rank}", name=f"{column.label}/rank{rank}")


def as_rank(training: Training, rank: int, first: Training) -> Training:
    """Return `training` with `rank` added to its curves' names, and without the curves that repeat those of `first`.

    `first` is the training of the first rank. With `rank` 1, `loss` becomes `loss_rank1`.
    """

    def own(curves: Curves, reference: Curves) -> Curves:
        return {
            Name(name.split, f"{name.metric}_rank{rank}"): _with_rank_in_keys(curve, rank)
            for name, curve in curves.items()
            if name not in reference or not repeats(curve, reference[name])
        }

    return replace(training, curves=own(training.curves, first.curves), replaced=own(training.replaced, first.replaced))


def repeats(curve: Curve, reference: Curve) -> bool:
    """Return whether the steps and values of `curve` are a prefix of those of `reference`."""
    return np.array_equal(curve.step, reference.step[: len(curve)]) and _is_prefix(curve.value, reference.value)


def _with_rank_in_keys(curve: Curve, rank: int) -> Curve:
    return replace(curve, origins=tuple(origin._replace(key=f"{origin.key}/rank{rank}") for origin in curve.origins))
