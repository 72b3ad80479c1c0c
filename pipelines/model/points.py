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


def roughly(first: Floats, second: Floats) -> Mask:
    """Equality at the coarser of two loggers' precisions."""
    with np.errstate(all="ignore"):
        gap = np.abs(first - second)
        # Counting digits is slow, and most logs of one training agree as closely as float32 allows.
        if not (near := gap <= np.abs(first) * _FLOAT32).all():
            near = gap <= np.maximum(resolution(first), resolution(second))
    return (near & np.isfinite(first) & np.isfinite(second)) | same(first, second)


def resolution(values: Floats) -> Floats:
    """How far each value may lie from the number that was logged, judging by the digits that the series shows."""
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
    """The positions in each of two curves of the steps that both have."""
    at = np.minimum(np.searchsorted(second.step, first.step), len(second) - 1)
    found = np.flatnonzero(second.step[at] == first.step)
    return found, at[found]


def holds(curve: Curve, points: Curve, equal: Equality) -> Mask:
    """Which of `points` are in `curve`, by step and value. Either may have a step several times."""
    low = np.searchsorted(curve.step, points.step, "left")
    counts = np.searchsorted(curve.step, points.step, "right") - low
    asked = np.repeat(np.arange(len(points)), counts)
    offered = np.repeat(low - np.cumsum(counts) + counts, counts) + np.arange(len(asked))
    found = np.zeros(len(points), bool)
    found[asked[equal(curve.value[offered], points.value[asked])]] = True
    return found


def count(curves: Curves) -> int:
    return sum(map(len, curves.values()))


def select(curves: Curves, keep: Callable[[Curve], Mask]) -> Curves:
    chosen = {name: _where(curve, keep(curve)) for name, curve in curves.items()}
    return {name: curve for name, curve in chosen.items() if len(curve)}


def from_origins(curves: Curves, keep: Callable[[Origin], bool]) -> Curves:
    return select(curves, lambda curve: np.array([keep(origin) for origin in curve.origins])[curve.origin])


def without(curves: Curves, others: Curves, equal: Equality = same) -> Curves:
    """The points of `curves` that `others` lacks."""
    left = {
        name: _where(curve, ~holds(others[name], curve, equal)) if name in others else curve
        for name, curve in curves.items()
    }
    return {name: curve for name, curve in left.items() if len(curve)}


def union(first: Curves, second: Curves) -> Curves:
    return first | second | {name: Curve.union([first[name], second[name]]) for name in first.keys() & second.keys()}


def fill(curves: Curves, others: Curves) -> tuple[Curves, Curves]:
    """`curves` with the points that `others` has at further steps, and the rest of `others`."""
    added: Curves = {}
    rest: Curves = {}
    for name, other in others.items():
        taken = np.zeros(len(other), bool)
        if name in curves:
            taken[shared_steps(other, curves[name])[0]] = True
        for target, mask in ((added, ~taken), (rest, taken)):
            if mask.any():
                target[name] = _where(other, mask)
    return union(curves, added), rest


def with_axes_from(curves: Curves, others: Curves, equal: Equality) -> Curves:
    """`curves`, taking the wall times and epochs that they lack from the same points in `others`."""
    result = dict(curves)
    for name in curves.keys() & others.keys():
        curve, other = curves[name], others[name]
        here, there = shared_steps(curve, other)
        agree = equal(curve.value[here], other.value[there])
        here, there = here[agree], there[agree]
        result[name] = replace(
            curve,
            epoch=_completed(curve.epoch, here, other.epoch[there]),
            wall_time=_completed(curve.wall_time, here, other.wall_time[there]),
        )
    return result


def _completed(known: Floats, at: Ints, offered: Floats) -> Floats:
    gaps = np.isnan(known[at]) & ~np.isnan(offered)
    if not gaps.any():
        return known
    completed = known.copy()
    completed[at[gaps]] = offered[gaps]
    return completed


def _where(curve: Curve, mask: Mask) -> Curve:
    return curve if mask.all() else curve[mask]
