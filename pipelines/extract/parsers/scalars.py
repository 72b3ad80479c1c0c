"""Group the points of trackers that store one number at a time into entries, one for each logging call."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from runlake.pipelines.extract.errors import TooManyMetrics
from runlake.pipelines.extract.file import File
from runlake.pipelines.extract.limits import MAX_METRICS
from runlake.pipelines.extract.log import Log, Series, share_rows
from runlake.pipelines.model.arrays import Floats, Ints, Mask, change_mask


class Points(NamedTuple):
    key: Ints
    """An index into a list of keys that is kept beside the points."""
    step: Ints
    wall_time: Floats
    value: Floats

    @staticmethod
    def joined(parts: Sequence[Points]) -> Points:
        nothing = Points(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0), np.empty(0))
        return Points._make(np.concatenate(columns) for columns in zip(nothing, *parts, strict=True))

    def select(self, which: Ints | Mask) -> Points:
        return Points._make(column[which] for column in self)


def check_key_count(count: int) -> None:
    if count > MAX_METRICS:
        raise TooManyMetrics


def by_key(points: Points) -> Iterator[tuple[int, Ints]]:
    """Yield each key's index with the positions of its points."""
    counts = np.bincount(points.key)
    # NumPy sorts integers of up to 16 bits in linear time.
    order = np.argsort(points.key.astype(np.min_scalar_type(len(counts))), kind="stable")
    bounds = enumerate(pairwise([0, *counts.cumsum().tolist()]))
    return ((key, order[start:end]) for key, (start, end) in bounds if end > start)


def number_stepless(points: Points) -> Points:
    """Number the points of each key whose steps are all 0 as 0, 1, 2, ... Trackers record 0 when no step is given."""
    stepped = np.bincount(points.key, weights=points.step != 0) > 0
    if stepped.all():
        return points
    step = points.step.copy()
    for key, positions in by_key(points):
        if not stepped[key]:
            step[positions] = np.arange(len(positions))
    return points._replace(step=step)


def entry_of_each(points: Points, opens: Mask) -> Ints:
    """Return the entry index of each point.

    An entry begins where `opens` is set, the step changes, or a key repeats.
    """
    opens = opens | change_mask(points.step)
    previous = np.full(len(opens), -1)
    for _, positions in by_key(points):
        previous[positions[1:]] = positions[:-1]
    opened = np.maximum.accumulate(np.where(opens, np.arange(len(opens)), 0))
    repeats = np.flatnonzero(previous >= opened)
    latest = -1
    for position, earlier in zip(repeats.tolist(), previous[repeats].tolist(), strict=True):
        if earlier >= latest:
            opens[position], latest = True, position
    return np.cumsum(opens) - 1


def log_of_points(file: File, keys: Sequence[str], points: Points, entry: Ints) -> Log:
    firsts = np.flatnonzero(change_mask(entry))
    wall_time = points.wall_time[firsts]
    numbers = [Series(keys[key], entry[positions], points.value[positions]) for key, positions in by_key(points)]
    return Log(
        file,
        entries=len(firsts),
        numbers=share_rows(numbers),
        step=points.step[firsts],
        # Writers leave 0 where they had no clock.
        wall_time=np.where(np.isfinite(wall_time) & (wall_time > 0), wall_time, np.nan),
    )
