"""The extremes, mean and final level of curves. Curves of one length are computed together, as rows of a matrix."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from runlake.pipelines.model.arrays import Floats
from runlake.pipelines.model.training import Curve

_TAIL_SHARE = 10
_SHORTEST_TAIL, _LONGEST_TAIL = 5, 500
_MATRIX_VALUES = 1 << 16
"""The most values that are stacked into one matrix of curves, so that it fits the processor's cache."""


class CurveStatistics(NamedTuple):
    curve: Curve
    final_level: float
    """The mean of about the last tenth, which evens out batch noise, or else the last value: see `_final_levels`."""
    non_finite: int
    mean: float | None = None
    """This and the indexes below are of the finite values, and None if there are none."""
    lowest_at: int | None = None
    highest_at: int | None = None


def statistics_of(curves: Iterable[Curve]) -> dict[int, CurveStatistics]:
    """Compute each curve's extremes, mean and final level, and return them in a dictionary keyed by `id(curve)`."""
    by_length: defaultdict[int, list[Curve]] = defaultdict(list)
    for curve in {id(curve): curve for curve in curves}.values():
        by_length[len(curve.value)].append(curve)
    found = {}
    with np.errstate(all="ignore"):
        for length, alike in by_length.items():
            count = max(1, _MATRIX_VALUES // length)
            for start in range(0, len(alike), count):
                found.update({id(each.curve): each for each in _of_equal_lengths(alike[start : start + count])})
    return found


def _of_equal_lengths(curves: Sequence[Curve]) -> Iterator[CurveStatistics]:
    values = np.array([curve.value for curve in curves]) if len(curves) > 1 else curves[0].value[None]
    length = values.shape[1]
    levels = _final_levels(values[:, -_tail_length(length) :])
    columns = (each.tolist() for each in (levels, values.sum(1) / length, values.argmin(1), values.argmax(1)))
    for curve, level, mean, lowest, highest in zip(curves, *columns, strict=True):
        if math.isfinite(mean):
            yield CurveStatistics(curve, level, 0, mean, lowest, highest)
        else:
            yield _without_non_finite(curve)


def _without_non_finite(curve: Curve) -> CurveStatistics:
    """Compute the statistics of a curve whose sum is not finite, from its finite values."""
    last = curve.value[-_tail_length(len(curve)) :]
    level = float(_final_levels(last[np.isfinite(last)][None])[0] if math.isfinite(last[-1]) else last[-1])
    value = curve.value[finite := np.isfinite(curve.value)]
    if not len(value):
        return CurveStatistics(curve, level, len(curve))
    lowest, highest = np.flatnonzero(finite)[[value.argmin(), value.argmax()]].tolist()
    # Dividing first keeps a sum of huge values from overflowing.
    return CurveStatistics(curve, level, len(curve) - len(value), float((value / len(value)).sum()), lowest, highest)


def _tail_length(length: int) -> int:
    """Return how many points at the end of a curve of this `length` are averaged for its final level."""
    return min(max(length // _TAIL_SHARE, min(_SHORTEST_TAIL, length // 2), 1), _LONGEST_TAIL)


def _final_levels(last: Floats) -> Floats:
    """Return each curve's final level, given a matrix with the last few values of one curve in each row.

    The level is the mean of those values. If they only rise or only fall they are not noisy, and it is the last value.
    """
    earlier, later = last[:, :-1], last[:, 1:]
    is_monotonic = (later >= earlier).all(1) | (later <= earlier).all(1)
    return np.where(is_monotonic, last[:, -1], np.cumsum(last / last.shape[1], axis=1)[:, -1])
