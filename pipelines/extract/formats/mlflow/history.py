"""Turn an MLflow run's metric rows into a log. MLflow records step 0 when the caller gives none."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from runlake.pipelines.extract.file import File
from runlake.pipelines.extract.formats.mlflow.machine import MEANING, is_system_metric
from runlake.pipelines.extract.log import Log, Series
from runlake.pipelines.extract.parsers.gauges import Gauges
from runlake.pipelines.extract.parsers.scalars import (
    Points,
    by_key,
    check_key_count,
    entry_of_each,
    log_of_points,
    number_stepless,
)
from runlake.pipelines.model.arrays import Ints, change_mask, rises
from runlake.pipelines.model.vocabulary import split_in


class RunEnd(NamedTuple):
    """The latest time and the highest step among a run's points that were logged with a step."""

    wall_time: float
    step: int


def end_of(keys: list[str], points: Points) -> RunEnd | None:
    trained = np.array([not is_system_metric(key) for key in keys], bool)
    stepped = points.select((points.step > 0) & trained[points.key])
    return RunEnd(float(stepped.wall_time.max()), int(stepped.step.max())) if len(stepped.step) else None


def by_dataset(keys: list[str], points: Points, datasets: dict[int, str]) -> tuple[list[str], Points]:
    """Rename each key that was logged for several datasets to `dataset/key`, and return the new keys and points.

    `datasets` maps a point's position to its dataset, written as `name digest`.
    """
    keys, key = list(keys), points.key.copy()
    for index, positions in by_key(points) if datasets else ():
        labels = [datasets.get(position, "") for position in positions.tolist()]
        names = [label.rpartition(" ")[0] for label in labels]
        if len(set(labels) - {""}) < 2:
            continue
        # Datasets that were given no name differ only in their digests.
        if len(set(names)) > 1 or rises(points.step[positions]):
            labels = names
        if len(different := dict.fromkeys(labels)) > 1:
            codes = {label: len(keys) + offset for offset, label in enumerate(different)}
            keys += [f"{label}/{keys[index]}" if label else keys[index] for label in different]
            key[positions] = [codes[label] for label in labels]
    check_key_count(len(keys))
    return keys, points._replace(key=key)


def read_history(file: File, keys: list[str], points: Points, run_end: Callable[[], RunEnd | None]) -> Log:
    """Build a log from a run's points. Points logged without a step after the training are placed at its last step.

    `run_end` is called only if a key may be such a final result, because the file store must open other files for it.
    """
    kept, gauges = np.zeros(len(points.step), bool), Gauges(file, MEANING)
    for key, positions in by_key(points):
        if is_system_metric(keys[key]):
            gauges.add_column(keys[key], points.wall_time[positions], points.value[positions])
        else:
            kept[_without_copies(points, positions)] = True
    points = number_stepless(points.select(kept))
    step, results = points.step.copy(), {}
    for key, positions in by_key(points):
        if len(stepped := np.flatnonzero(step[positions])):
            after = positions[stepped[-1] + 1 :]
            step[after], results[keys[key]] = step[positions[stepped[-1]]], len(after)
        elif (end := run_end()) and points.wall_time[positions[0]] >= end.wall_time:
            step[positions] = end.step
            results[keys[key]] = int(split_in(keys[key]) not in ("eval", "test"))
    points = points._replace(step=step)
    log = log_of_points(file, keys, points, entry_of_each(points, change_mask(points.wall_time)))
    for column in list(log.numbers):
        if count := results.get(column.key):
            log.numbers.append(Series(column.key, column.rows[-count:], column.values[-count:], split="summary"))
            column.rows, column.values = column.rows[:-count], column.values[:-count]
    log.numbers = [column for column in log.numbers if len(column.rows)]
    log.system_metrics = gauges.finish()
    return log


def _without_copies(points: Points, positions: Ints) -> Ints:
    """Return `positions` without duplicate points: `log_model()` logs one step's values again, with the same times."""
    if rises(points.step[positions]):
        return positions
    rows = np.stack([column[positions].view(np.int64) for column in (points.step, points.wall_time, points.value)], 1)
    return positions[np.unique(rows, axis=0, return_index=True)[1]]
