"""Whether two curves hold the same measurements, whatever their names, step labels and precision."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from runlake.pipelines.link import thresholds
from runlake.pipelines.model import points
from runlake.pipelines.model.arrays import Floats, Ints, Mask, stretch_starts
from runlake.pipelines.model.training import Curve

_MAX_OFFSETS = 4
_SEARCHED_POINTS = 50_000
_PRECISION_SAMPLE = 64
_MIN_DISTINCT_VALUES = 3
_DENOMINATORS = np.arange(1, 33)
SAME_CURVE_DIGITS = 2.0
"""The match strength at which two curves count as one metric, once their logs are known to be of one training."""
MAX_NAME_PAIRS = 2500
"""With more pairs of curves than this, skip the search for one metric logged under two names."""
_MEAN_TOLERANCE = 1e-5
"""The relative error allowed in a mean that was summed in float32."""


class Values:
    """The finite points of a curve, and how precisely they were written."""

    def __init__(self, curve: Curve, replaced: Curve | None = None) -> None:
        self.replaced = replaced
        finite = np.isfinite(curve.value)
        curve = curve if finite.all() else curve[finite]
        self.step, self.value, self.epoch, self.wall_time = curve.step, curve.value, curve.epoch, curve.wall_time
        decimals = _few_decimals(self.value)
        # The precision of 0.5 is unknown, so match it strictly and count it as weak evidence.
        self.tolerance = tolerance_of(self.value)
        self.unit = np.maximum(2 * self.tolerance, 0.0 if decimals is None else 10.0**-decimals)
        margin = self.tolerance * 1.001
        self.range = (self.value - margin).min(initial=np.inf), (self.value + margin).max(initial=-np.inf)

    def __len__(self) -> int:
        return len(self.value)


def tolerance_of(values: Floats) -> Floats:
    """Return each value's possible rounding error, judged by the digits that were written."""
    return np.maximum(points.resolution(values), 0.005 if _few_decimals(values) == 2 else 0.0)


def significant_digits(value: float) -> int:
    """Count the digits of a number, without the error of float arithmetic: 0.1 + 0.2 has one."""
    return len(f"{value:.9e}".partition("e")[0].strip("-0").replace(".", "")) if np.isfinite(value) else 0


def _few_decimals(values: Floats) -> int | None:
    """Return 0, 1 or 2 if the first values have at most that many decimals, and None if they have more."""
    sample = values[:_PRECISION_SAMPLE]
    sample = sample[np.isfinite(sample)]
    return next((count for count in range(3) if (sample.round(count) == sample).all()), None)


class Match(NamedTuple):
    """The points that two curves share."""

    ours: Ints
    theirs: Ints
    """The indices of the shared points: `ours` in the first curve, and `theirs` in the second."""
    digits: float
    """The match's strength: the sum of log10(change / precision) over the shared points. A constant has none."""
    is_mean: bool = False
    """Whether one curve holds the other's means."""


def equal_at(ours: Values, theirs: Values, here: Ints, there: Ints) -> Mask:
    """Mark where the values of `ours` at the indices `here` equal those of `theirs` at `there`, within tolerance.

    If most values agree, a value that a resume replaced counts too, since the other log may hold either attempt.
    """
    tolerance = np.maximum(ours.tolerance[here], theirs.tolerance[there])
    equal = np.abs(ours.value[here] - theirs.value[there]) <= tolerance * 1.001
    for resumed, at, other, other_at in ((ours, here, theirs, there), (theirs, there, ours, here)):
        if resumed.replaced is not None and len(equal) / 2 < equal.sum() < len(equal):
            asked = Curve.of(resumed.step[at], other.value[other_at], resumed.replaced.origins[0])
            equal |= points.contains(resumed.replaced, asked, points.equal_at_precision)
    return equal


def is_same_curve(first: Curve, second: Curve) -> bool:
    """Return whether two curves on one step axis are the same metric: their shared steps have equal values.

    The values must vary, since two constant curves may be equal by chance.
    """
    here, there = points.shared_steps(first, second)
    if len(here) < 2 or not np.isclose(first.value[here[-1]], second.value[there[-1]], 0.01, 0.005, equal_nan=True):
        return False
    ours, theirs = Values(first[here]), Values(second[there])
    every = np.arange(len(ours))
    if not np.array_equal(ours.step, theirs.step) or not equal_at(ours, theirs, every, every).all():
        return False
    distinct = min(len(np.unique(each.value)) for each in (ours, theirs))
    return distinct >= _MIN_DISTINCT_VALUES or digits(ours.value, ours.unit) >= SAME_CURVE_DIGITS


def at_same_steps(ours: Values, theirs: Values, shift: int = 0) -> tuple[Ints, Ints]:
    """Return the indices, in each curve, of the steps that both have once `shift` is added to the steps of `ours`."""
    at = np.minimum(np.searchsorted(theirs.step, ours.step + shift), len(theirs) - 1)
    found = np.flatnonzero(theirs.step[at] == ours.step + shift)
    return found, at[found]


def share_an_opening(ours: Sequence[Values], theirs: Sequence[Values]) -> Mask:
    """Return a matrix that marks each pair of curves where one contains the first or second value of the other.

    It is a quick filter: unmarked pairs cannot match.
    """
    if not ours or not theirs:
        return np.zeros((len(ours), len(theirs)), bool)
    return _has_opening(ours, theirs) | _has_opening(theirs, ours).T


def _has_opening(curves: Sequence[Values], others: Sequence[Values]) -> Mask:
    openings = np.array([(each.value[at], each.tolerance[at]) for each in others for at in (0, min(1, len(each) - 1))])
    found = []
    for curve in curves:
        value, tolerance = curve.value[:_SEARCHED_POINTS, None], curve.tolerance[:_SEARCHED_POINTS, None]
        found.append((np.abs(value - openings[:, 0]) <= np.maximum(tolerance, openings[:, 1]) * 1.001).any(axis=0))
    return np.asarray(np.reshape(found, (len(curves), len(others), 2)).any(axis=2))


def match(ours: Values, theirs: Values) -> Match | None:
    """Find the strongest alignment of two curves in which all paired values agree, or None if there is none."""
    if ours.range[0] > theirs.range[1] or theirs.range[0] > ours.range[1]:
        return None
    found = []
    for here, there in _pairings(ours, theirs):
        if len(here) and equal_at(ours, theirs, here, there).all():
            found.append(Match(here, there, digits(ours.value[here], np.maximum(ours.unit[here], theirs.unit[there]))))
            if len(here) == min(len(ours), len(theirs)):
                break
    return max(found, key=lambda each: (each.digits, len(each.ours)), default=None)


def match_means(ours: Values, theirs: Values) -> Match | None:
    """Match each value of the shorter curve to the mean of one epoch of the longer, or return None if they differ."""
    fine, coarse = (ours, theirs) if len(ours) > len(theirs) else (theirs, ours)
    if len(coarse) < 2 or len(fine) < 2 * len(coarse):
        return None
    for starts in _epoch_starts(fine, coarse):
        ends = np.append(starts[1:], len(fine))[: len(coarse)]
        means = np.add.reduceat(fine.value[: ends[-1]], starts[: len(ends)]) / (ends - starts[: len(ends)])
        at = np.arange(len(ends))
        tolerance = coarse.tolerance[at] + fine.tolerance[ends - 1] + _MEAN_TOLERANCE * np.abs(means)
        if (np.abs(means - coarse.value[at]) <= tolerance).all():
            agreeing = digits(means, np.maximum(2 * tolerance, coarse.unit[at]))
            return Match(ends - 1, at, agreeing, True) if fine is ours else Match(at, ends - 1, agreeing, True)
    return None


def _pairings(ours: Values, theirs: Values) -> Iterator[tuple[Ints, Ints]]:
    # One logger may count from 0 and the other from 1, or in a unit of its own.
    for shift in (0, 1, -1):
        yield at_same_steps(ours, theirs, shift)
    offsets = [*((at, 0) for at in _find_start(theirs, ours)), *((0, at) for at in _find_start(ours, theirs) if at)]
    for here, there in offsets:
        both = np.arange(min(len(ours) - here, len(theirs) - there))
        yield here + both, there + both


def _find_start(curve: Values, among: Values) -> list[int]:
    near = np.abs(among.value - curve.value[0]) <= np.maximum(among.tolerance, curve.tolerance[0]) * 1.001
    return [int(at) for at in np.flatnonzero(near)[:_MAX_OFFSETS]]


def _epoch_starts(fine: Values, coarse: Values) -> Iterator[Ints]:
    if np.isfinite(fine.epoch).all():
        yield stretch_starts(np.floor(fine.epoch))
    # The last epoch may still be under way, so the length of one is found from the first mean.
    running = np.cumsum(fine.value) / np.arange(1, len(fine) + 1)
    misses = np.abs(running[1 : len(fine) // len(coarse) + 1] - coarse.value[0])
    for length in {len(fine) // len(coarse), int(misses.argmin()) + 2}:
        yield np.arange(0, len(fine), length)


def is_noisy(values: Floats) -> bool:
    """Return whether the values often change direction, as a measurement does and a schedule does not."""
    change = values[1:] - values[:-1]
    direction = np.sign(change[change != 0])
    turns = np.count_nonzero(direction[1:] != direction[:-1])
    return bool(turns >= max(2, len(values) // 10))


def digits(values: Floats, unit: Floats) -> float:
    """Return the strength of a match on these values: the sum of log10(change from the previous value / precision).

    `unit` has each value's precision.
    """
    with np.errstate(all="ignore"):
        surprise = np.log10(np.abs(np.diff(values)) / unit[1:])
    return float(np.minimum(surprise[surprise > 0], thresholds.MAX_DIGITS_A_POINT).sum())


def proving_digits(ours: Values, theirs: Values, match: Match) -> float:
    """Return the match's strength, discounting simple fractions if the match is short and its steps differ.

    A value such as 1/3 has many digits, but unrelated logs often contain it at some step.
    """
    is_in_step = np.array_equal(ours.step[match.ours], theirs.step[match.theirs])
    if match.is_mean or is_in_step or len(match.ours) > _PRECISION_SAMPLE:
        return match.digits
    return digits(ours.value[match.ours], _common_unit(ours, theirs, match))


def opening_digits(ours: Values, theirs: Values, match: Match) -> float:
    """Return the strength that a match's first value adds: its digits, less for curves that differ in length.

    The greater that difference, the more places there are at which the value could have matched by chance.
    """
    first = match._replace(ours=match.ours[:1], theirs=match.theirs[:1])
    places = abs(len(ours) - len(theirs)) + 1
    shown = abs(ours.value[first.ours[0]]) / _common_unit(ours, theirs, first)[0] / places
    return float(min(np.log10(shown), thresholds.MAX_DIGITS_A_POINT)) if shown > 1 else 0.0


def _common_unit(ours: Values, theirs: Values, match: Match) -> Floats:
    """Return the precision of each matched value, taking a simple fraction such as 2/7 to be precise only to 1/7."""
    scaled = ours.value[match.ours, None] * _DENOMINATORS
    is_whole = (np.abs(scaled - np.rint(scaled)) <= 2e-7 * _DENOMINATORS) & (np.rint(scaled) != 0)
    of_fraction = (is_whole / _DENOMINATORS).max(axis=1)
    return np.asarray(np.maximum(of_fraction, np.maximum(ours.unit[match.ours], theirs.unit[match.theirs])))
