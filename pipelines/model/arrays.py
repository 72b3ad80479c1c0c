"""The NumPy types of columns, and small operations on them."""

from collections.abc import Iterator
from typing import Any, TypeVar

import numpy as np
import numpy.typing as npt

Ints = npt.NDArray[np.int64]
Floats = npt.NDArray[np.float64]
Mask = npt.NDArray[np.bool_]
_Array = TypeVar("_Array", bound=npt.NDArray[Any])


def positions(labels: Ints) -> Iterator[tuple[int, Ints]]:
    """Each label that is not negative, with the places where it occurs."""
    if not len(labels):
        return
    order = np.argsort(labels, kind="stable")
    for which in np.split(order, stretch_starts(labels[order])[1:]):
        if (label := int(labels[which[0]])) >= 0:
            yield label, which


def stretch_starts(values: Ints | Floats) -> Ints:
    """Where each stretch of equal values begins."""
    return np.concatenate(([0], np.flatnonzero(values[1:] != values[:-1]) + 1))


def changes(column: Ints | Floats) -> Mask:
    """Where a column differs from the row before. The first row does."""
    changed = np.ones(len(column), dtype=bool)
    changed[1:] = column[1:] != column[:-1]
    return changed


def rises(values: Ints | Floats) -> bool:
    return bool((values[1:] > values[:-1]).all())


def same(left: Floats, right: Floats) -> Mask:
    """Equality in which NaN equals NaN."""
    equal: Mask = (left == right) | (np.isnan(left) & np.isnan(right))
    return equal


def at(array: _Array, rows: Ints) -> _Array:
    """`array[rows]` for rising rows, without a copy when that is all of them."""
    return array if len(rows) == len(array) else array[rows]  # type: ignore[return-value]


def spread(rows: Ints, values: Floats, entries: int) -> Floats:
    """One value for each entry, NaN where there is none."""
    if len(rows) == entries:
        return values
    whole = np.full(entries, np.nan)
    whole[rows] = values
    return whole


def marked(rows: Ints, entries: int) -> Mask:
    mask = np.zeros(entries, np.bool_)
    mask[rows] = True
    return mask


def latest(mask: Mask) -> Ints:
    """For each place, the last place up to it where `mask` holds, or -1."""
    return np.maximum.accumulate(np.where(mask, np.arange(len(mask)), -1))


def noise_about_trend(values: Floats) -> float:
    """Return a robust standard deviation about the trend, which second differences leave out."""
    return float(np.median(np.abs(np.diff(values, 2)))) / 1.65 if len(values) > 2 else 0.0
