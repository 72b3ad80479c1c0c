"""The NumPy types of columns, and small operations on them."""

from collections.abc import Iterator
from typing import Any, TypeVar

import numpy as np
import numpy.typing as npt

Ints = npt.NDArray[np.int64]
Floats = npt.NDArray[np.float64]
Mask = npt.NDArray[np.bool_]
_Array = TypeVar("_Array", bound=npt.NDArray[Any])


def indices_by_label(labels: Ints) -> Iterator[tuple[int, Ints]]:
    """Yield each non-negative label, in rising order, with the indices at which it occurs."""
    if not len(labels):
        return
    order = np.argsort(labels, kind="stable")
    for indices in np.split(order, stretch_starts(labels[order])[1:]):
        if (label := int(labels[indices[0]])) >= 0:
            yield label, indices


def stretch_starts(values: Ints | Floats) -> Ints:
    """Return the first index of each stretch of equal values: `[5, 5, 7]` gives `[0, 2]`."""
    return np.concatenate(([0], np.flatnonzero(values[1:] != values[:-1]) + 1))


def fall_indices(values: Ints | Floats) -> Ints:
    """Return the indices of the values that are lower than the value before."""
    return np.flatnonzero(values[1:] < values[:-1]) + 1


def change_mask(column: Ints | Floats) -> Mask:
    """Mark the rows whose value differs from the previous row's. The first row is always marked."""
    changed = np.ones(len(column), dtype=bool)
    changed[1:] = column[1:] != column[:-1]
    return changed


def rises(values: Ints | Floats) -> bool:
    """Return whether the values are strictly increasing."""
    return bool((values[1:] > values[:-1]).all())


def same(left: Floats, right: Floats) -> Mask:
    """Compare two arrays element by element, counting NaN as equal to NaN."""
    equal: Mask = (left == right) | (np.isnan(left) & np.isnan(right))
    return equal


def take_rows(array: _Array, rows: Ints) -> _Array:
    """Return `array[rows]`, without a copy if `rows` selects everything. `rows` must be strictly increasing."""
    return array if len(rows) == len(array) else array[rows]  # type: ignore[return-value]


def to_dense(rows: Ints, values: Floats, entries: int) -> Floats:
    """Return an array of length `entries` that has `values` at the indices `rows`, and NaN elsewhere."""
    if len(rows) == entries:
        return values
    dense = np.full(entries, np.nan)
    dense[rows] = values
    return dense


def mask_of(rows: Ints, entries: int) -> Mask:
    """Return a mask of length `entries` that is true at the indices `rows`."""
    mask = np.zeros(entries, np.bool_)
    mask[rows] = True
    return mask


def last_true_index(mask: Mask) -> Ints:
    """Return, for each index, the nearest index at or before it where `mask` is true, or -1 if there is none."""
    return np.maximum.accumulate(np.where(mask, np.arange(len(mask)), -1))


def noise_about_trend(values: Floats) -> float:
    """Estimate the standard deviation of the noise, from second differences so that the trend does not count."""
    return float(np.median(np.abs(np.diff(values, 2)))) / 1.65 if len(values) > 2 else 0.0
