"""Set operations on the points of curves."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from runlake.pipelines.model.arrays import Floats, Ints, Mask, same
from runlake.pipelines.model.training import Curve, Curves, Origin

Equality = Callable[[Floats, Floats], Mask]

_FLOAT32 = 2.0**-23
_DIGITS = range(3, 9)
_PRECISION_SAMPLE = 256


def equal_at_precision(first: Floats, second: Floats) -> Mask:
    """Mark the values that are equal at the precision of the coarser series, as 0.123 and 0.12345 are."""
    with np.errstate(all="ignore"):
        gap = np.abs(first - second)
        # Counting digits is slow, and most logs of one training agree as closely as float32 allows.
        if not (near := gap <= np.abs(first) * _FLOAT32).all():
            near = gap <= np.maximum(resolution(first), resolution(second))
    return (near & np.isfinite(first) & np.isfinite(second)) | same(first, second)


def resolution(values: Floats) -> Floats:
    """Return each value's largest possible rounding error, judging by the digits that the whole series shows."""
    sample = values[np.isfinite(values) & (values != 0)][:_PRECISION_SAMPLE].tolist()
    decimals = next((count for count in _DIGITS if all(round(value, count) == value for value in sample)), None)
    digits = next((count for count in _DIGITS if all(float(f"{value:.{count}g}") == value for value in sample)), None)
    with np.errstate(all="ignore"):
        size = np.abs(values)
        by_digits = 0.0 if digits is None else 0.5 * 10.0 ** (np.floor(np.log10(size)) + 1 - digits)
        by_decimals = 0.0 if decimals is None else 0.5 * 10.0**-decimals
        # Event files hold float32, whatever was logged.
        return np.asarray(np.maximum(by_digits, by_decimals) + size * _FLOAT32)


def shared_steps(first: Curve, second: Curve) -> tuple[Ints, Ints]:
    """Return the indices, in `first` and in `second`, of the steps that both curves have."""
    at = np.minimum(np.searchsorted(second.step, first.step), len(second) - 1)
    found = np.flatnonzero(second.step[at] == first.step)
    return found, at[found]


def contains(curve: Curve, points: Curve, equal: Equality) -> Mask:
    """Mark the `points` that `curve` also has, by step and value. A step may occur several times in either."""
    low = np.searchsorted(curve.step, points.step, "left")
    counts = np.searchsorted(curve.step, points.step, "right") - low
    point_indices = np.repeat(np.arange(len(points)), counts)
    curve_indices = np.repeat(low - np.cumsum(counts) + counts, counts) + np.arange(len(point_indices))
    found = np.zeros(len(points), bool)
    found[point_indices[equal(curve.value[curve_indices], points.value[point_indices])]] = True
    return found


def count(curves: Curves) -> int:
    return sum(map(len, curves.values()))


def select(curves: Curves, keep: Callable[[Curve], Mask]) -> Curves:
    """Return the points that the mask `keep(curve)` selects from each curve, leaving out curves that become empty."""
    chosen = {name: _where(curve, keep(curve)) for name, curve in curves.items()}
    return {name: curve for name, curve in chosen.items() if len(curve)}


def from_origins(curves: Curves, keep: Callable[[Origin], bool]) -> Curves:
    """Return the points whose origin `keep` accepts."""
    return select(curves, lambda curve: np.array([keep(origin) for origin in curve.origins])[curve.origin])


def without(curves: Curves, others: Curves, equal: Equality = same) -> Curves:
    """Return the points of `curves` that are not in `others`, by name, step and value."""
    left = {
        name: _where(curve, ~contains(others[name], curve, equal)) if name in others else curve
        for name, curve in curves.items()
    }
    return {name: curve for name, curve in left.items() if len(curve)}


def union(first: Curves, second: Curves) -> Curves:
    """Return all points of both arguments. A step that both have then occurs twice."""
    return first | second | {name: Curve.union([first[name], second[name]]) for name in first.keys() & second.keys()}


def fill_missing_steps(curves: Curves, others: Curves) -> tuple[Curves, Curves]:
    """Add to `curves` the points of `others` at steps that `curves` lacks. Return that, and the rest of `others`."""
    added: Curves = {}
    unused: Curves = {}
    for name, other in others.items():
        is_occupied = np.zeros(len(other), bool)
        if name in curves:
            is_occupied[shared_steps(other, curves[name])[0]] = True
        for target, mask in ((added, ~is_occupied), (unused, is_occupied)):
            if mask.any():
                target[name] = _where(other, mask)
    return union(curves, added), unused


def with_axes_from(curves: Curves, others: Curves, equal: Equality) -> Curves:
    """Return `curves` with their missing wall times and epochs copied from the equal points of `others`."""
    result = dict(curves)
    for name in curves.keys() & others.keys():
        curve, other = curves[name], others[name]
        indices, other_indices = shared_steps(curve, other)
        agree = equal(curve.value[indices], other.value[other_indices])
        indices, other_indices = indices[agree], other_indices[agree]
        result[name] = replace(
            curve,
            epoch=_fill_nans(curve.epoch, indices, other.epoch[other_indices]),
            wall_time=_fill_nans(curve.wall_time, indices, other.wall_time[other_indices]),
        )
    return result


def _fill_nans(axis: Floats, indices: Ints, fallback: Floats) -> Floats:
    """Return `axis` with its NaNs at `indices` replaced by the corresponding `fallback` values."""
    gaps = np.isnan(axis[indices]) & ~np.isnan(fallback)
    if not gaps.any():
        return axis
    completed = axis.copy()
    completed[indices[gaps]] = fallback[gaps]
    return completed


def _where(curve: Curve, mask: Mask) -> Curve:
    return curve if mask.all() else curve[mask]
