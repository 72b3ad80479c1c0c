"""Whether a later stretch of points fits on to an earlier one, as a resume would. A fit alone proves nothing."""

from typing import NamedTuple

import numpy as np

from runlake.pipelines.link import thresholds
from runlake.pipelines.link.compare import agreement
from runlake.pipelines.link.compare.agreement import Values
from runlake.pipelines.model.arrays import noise_about_trend
from runlake.pipelines.model.training import Curve, Curves
from runlake.pipelines.model.vocabulary import comparison_rank

_COMPARED_POINTS = 3
_NOISE_POINTS = 20


class Fit(NamedTuple):
    """How a later stretch of points fits on to an earlier one."""

    reason: str
    step: int
    """The first step of the later stretch."""
    abandoned_share: float
    """The share of the earlier points that lie past that step."""


def resume_fit(earlier: Curves, later: Curves, is_order_known: bool = False) -> Fit | None:
    """Return a `Fit` if `later` could resume `earlier`, or else None.

    It could if it starts midway or just after, near in value and later in time. Both must count steps in one unit.
    `is_order_known` skips the check of times, for two stretches of one file.
    """
    shared = [name for name in earlier.keys() & later.keys() if name.split != "summary"]
    if not shared:
        return None
    name = min(
        shared, key=lambda name: (comparison_rank(name.metric), name.split != "train", -len(earlier[name]), name)
    )
    old, new = earlier[name], later[name]
    clocks_overlap = not is_order_known and new.wall_time[0] < old.wall_time[-1] - thresholds.CLOCK_SKEW_S
    if clocks_overlap or not _begins_midway(old, new) or not _is_near(old, new):
        return None
    reason = (
        f"it begins at step {new.step[0]:,}, after the earlier attempt had reached {old.step[-1]:,}, "
        f"and its {name.split}/{name.metric} of {new.value[0]:.4g} is near the value there"
    )
    return Fit(reason, int(new.step[0]), np.count_nonzero(old.step > new.step[0]) / len(old))


def repeated_digits(earlier: Values, later: Values) -> float:
    """Return the match strength, in digits, of the leading points of `later` that equal `earlier` at the same steps."""
    here, there = agreement.at_same_steps(earlier, later)
    if not len(here) or there[0]:
        return 0.0
    here = here[np.logical_and.accumulate(agreement.equal_at(earlier, later, here, there))]
    unit = np.maximum(earlier.unit[here], later.unit[there[: len(here)]])
    with np.errstate(all="ignore"):
        digits = np.log10(np.abs(earlier.value[here] - earlier.value[np.maximum(here - 1, 0)]) / unit)
    return float(digits[digits > 0].sum())


def _begins_midway(old: Curve, new: Curve) -> bool:
    """Return whether `new` starts well past the first step of `old`, and at most a few points past its last."""
    first, last, begins = int(old.step[0]), int(old.step[-1]), int(new.step[0])
    old_interval, new_interval = _interval(old), _interval(new)
    # A new training that logs less often has its first point at a later step.
    logs_less_often = len(old) > 1 and old_interval * thresholds.LATE_INTERVALS < new_interval
    if logs_less_often and new_interval / 2 < begins <= new_interval:
        return False
    reach = last + (thresholds.MISSED_POINTS + 1) * (max(old_interval, new_interval) or max(last, 1))
    return first + thresholds.EARLIEST_SHARE * (last - first) < begins <= reach


def _interval(curve: Curve) -> float:
    return float(np.median(np.diff(curve.step[:_NOISE_POINTS]))) if len(curve) > 1 else 0.0


def _is_near(old: Curve, new: Curve) -> bool:
    """Return whether the first values of `new` lie on the curve of `old`, or go on from where it was before them."""
    old, new = old[np.isfinite(old.value)], new[:_COMPARED_POINTS]
    new = new[np.isfinite(new.value)]
    if not len(old) or not len(new):
        return False
    before = max(int(np.searchsorted(old.step, new.step[0])), 1)
    recent = old.value[max(before - _NOISE_POINTS, 0) : before]
    level = float(np.median(recent[-_COMPARED_POINTS:]))
    noise = noise_about_trend(recent if len(recent) >= _NOISE_POINTS else old.value[:_NOISE_POINTS])
    tolerance = max(thresholds.NOISE_WIDTHS * noise, thresholds.NEAR_SHARE * abs(level))
    if np.median(np.abs(new.value - np.interp(new.step, old.step, old.value))) <= tolerance:
        return True
    # The old curve may stop here, or may have blown up after the checkpoint, so its trend has to stand in for it.
    trend = float(recent[-1] - recent[-2]) if len(recent) > 1 else float(np.diff(new.value[:2]).sum())
    low, high = sorted((recent[-1], recent[-1] + trend))
    return bool(low - tolerance <= new.value[0] <= high + tolerance)
