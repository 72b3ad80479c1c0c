"""Whether a second logger recorded the same training, and where its points lie on that training's axis.

A run folder holds few trainings, so fewer values rule out chance here than between any two runs of a warehouse.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from runlake.pipelines.link import thresholds
from runlake.pipelines.link.compare import agreement
from runlake.pipelines.link.compare.attempts import begins_later, end_apart, saved_before
from runlake.pipelines.link.compare.samples import comparable, is_measured, late_start
from runlake.pipelines.model import points
from runlake.pipelines.model.arrays import Floats, Ints
from runlake.pipelines.model.training import LOSS, Checkpoint, Curve, Curves, Name, Training, first_step, last_step
from runlake.pipelines.model.vocabulary import is_schedule_or_progress

_OTHER_AXIS = "its log counts other steps than the run"
_NOISE_SAMPLE = 1000
_MAX_SHIFTS_TRIED = 16
_MAX_RESUMES = 256


class Aligned(NamedTuple):
    training: Training
    """The second logger's record, on the run's axis."""
    unplaced: int = 0
    """How many of the second logger's points were left out, because they have no step on the run's axis."""


def align(run: Training, other: Training) -> Aligned | None:
    """Move `other` to the step axis of `run`. Return None if their values do not show them to be one training."""
    names = comparison_metrics(run.curves, other.curves)
    if not names:
        return None
    if other.step_unit != "row" or run.step_unit == "row":
        agreeing, fork = compare(run, other)
        if agreeing and (fork is None or (saved_before(run, fork) and not end_apart(run, other))):
            return Aligned(other)
    aligned = _by_sequence(run, other, names)
    if aligned is None and other.step_unit == "row" and not end_apart(run, other):
        return _across_resumes(run, other, names[0])
    return aligned


def comparison_metrics(first: Curves, second: Curves) -> list[Name]:
    """Return the metrics by which two logs in one run folder are compared, best first."""
    shared = {
        name: values[:_NOISE_SAMPLE]
        for name in first.keys() & second.keys()
        if not is_schedule_or_progress(name.metric) and len(values := first[name].value[np.isfinite(first[name].value)])
    }
    noisy = {name for name, values in shared.items() if agreement.is_noisy(values)}
    # Smooth curves with unknown names may be schedules, so use them only if one log has no known measurement.
    if not noisy and not any(map(is_measured, shared)) and all(any(map(is_measured, each)) for each in (first, second)):
        return []

    def weight(name: Name) -> tuple[bool, bool, bool, bool, int, Name]:
        length = min(len(first[name]), len(second[name]))
        return name != LOSS, "loss" not in name.metric, name not in noisy, not is_measured(name), -length, name

    return sorted(shared, key=weight)


def begins_at_last_checkpoint(run: Training, other: Training) -> bool:
    """Return whether `other` resumes from a checkpoint at the end of `run`, even if they share no step yet."""
    if not begins_later(run, other):
        return False
    if not run.curves:
        # The checkpoint was saved before the first entry was logged.
        return first_step(other.curves) > (run.metadata.last_step or 0)
    # Another training that logs less often has its first point past the run's last, too.
    counts_from_zero = bool(comparable(tuple(other.curves))) and late_start(other.curves) is None
    if run.curves.keys().isdisjoint(other.curves) or counts_from_zero:
        return False
    _, fork = compare(run, other)
    return fork is None or saved_before(run, fork)


def _by_sequence(run: Training, other: Training, names: list[Name]) -> Aligned | None:
    """Move `other` to the run's axis by matching sequences of values in the metrics `names`, ignoring step labels.

    Return None if the first metric does not match, or too few points can be placed.
    """
    if _match_sequence(run.curves[names[0]], other.curves[names[0]]) is None:
        return None
    matches = [_match_sequence(run.curves[name], other.curves[name]) for name in names]
    theirs, ours = (np.concatenate(side) for side in zip(*filter(None, matches), strict=True))
    known, first = np.unique(theirs, return_index=True)
    curves, replaced = (placed(each, known, ours[first]) for each in (other.curves, other.replaced))
    curves = points.select(curves, lambda curve: np.diff(curve.step, append=-1) != 0)
    total, kept = points.count(other.curves), points.count(curves)
    if kept < thresholds.MIN_PLACED_SHARE * total:
        return None  # Most of it counts in finer steps than the run does, so it is better off as a run of its own.
    metadata = other.metadata.without_steps()
    lost = total - kept + points.count(other.replaced) - points.count(replaced)
    checkpoints = on_other_axis(other.checkpoints, known, ours[first])
    return Aligned(replace(other, curves=curves, replaced=replaced, metadata=metadata, checkpoints=checkpoints), lost)


def _across_resumes(run: Training, other: Training, metric: Name) -> Aligned | None:
    """Align a log that has no steps and still holds the rows of abandoned attempts, which become replaced points.

    `other` is that log, and its values of `metric` are matched with those of `run`. Return None if they do not fit.
    """
    ours, theirs = (each.curves[metric] for each in (run, other))
    ours, theirs = ours[np.isfinite(ours.value)], theirs[np.isfinite(theirs.value)]
    starts = _find(theirs.value, ours.value) if len(theirs) else []
    ours = ours[max(starts, key=lambda at: _common_prefix_length(ours.value[at:], theirs.value), default=len(ours)) :]
    kept, unplaced = other.curves, 0
    replaced: Curves = {}
    for _ in range(_MAX_RESUMES):
        fork = _common_prefix_length(ours.value, theirs.value)
        if fork == min(len(ours), len(theirs)):
            break
        if fork < 2 or np.ptp(ours.value[:fork]) == 0 or not saved_before(run, int(ours.step[fork])):
            return None
        end = fork + _abandoned_count(ours.value[fork:], theirs.value[fork:])
        rows = int(theirs.step[fork]), int(theirs.step[end]) if end < len(theirs) else last_step(kept) + 1
        # Rows that the next attempt logged again with the same value are repeats, and have no step of their own.
        tail = theirs[fork:end]
        tail = tail[~np.isin(tail.value, theirs.value[max(0, fork - len(tail)) : fork])]
        steps = ours.step[fork] + (ours.step[fork] - ours.step[fork - 1]) * np.arange(len(tail))
        abandoned, kept = _split(kept, *rows)
        moved = placed(abandoned, tail.step, steps) if len(tail) else {}
        unplaced += points.count(abandoned) - points.count(moved)
        replaced, theirs = points.union(replaced, moved), kept[metric][np.isfinite(kept[metric].value)]
    names = comparison_metrics(run.curves, kept)
    aligned = _by_sequence(run, replace(other, curves=kept), names) if kept is not other.curves else None
    if aligned is None:
        return None
    replaced = points.union(aligned.training.replaced, replaced)
    return Aligned(replace(aligned.training, replaced=replaced), aligned.unplaced + unplaced)


def _common_prefix_length(ours: Floats, theirs: Floats) -> int:
    """Return the length of the common prefix of two series, within rounding."""
    count = min(len(ours), len(theirs))
    same = points.equal_at_precision(ours[:count], theirs[:count])
    return count if same.all() else int(np.argmin(same))


def _abandoned_count(ours: Floats, theirs: Floats) -> int:
    """Count the values at the start of `theirs` that come before it matches `ours`.

    They are of an abandoned attempt.
    """
    found = (at for at in _find(ours, theirs) if at)
    return max(found, key=lambda at: _common_prefix_length(ours, theirs[at:]), default=len(theirs))


def _split(curves: Curves, begin: int, end: int) -> tuple[Curves, Curves]:
    """Split the points into those with `begin <= step < end`, and the others."""
    inside = points.select(curves, lambda curve: (curve.step >= begin) & (curve.step < end))
    return inside, points.select(curves, lambda curve: (curve.step < begin) | (curve.step >= end))


def compare(run: Training, other: Training) -> tuple[bool, int | None]:
    """Compare two trainings on one step axis, by their best shared metric.

    Return whether they agree at their first shared step, and the first step at which they differ, if any. If they share
    no step, return `(False, None)`.
    """
    for name in comparison_metrics(run.curves, other.curves):
        ours, theirs = run.curves[name], other.curves[name]
        here, there = points.shared_steps(ours, theirs)
        if len(here):
            same = points.equal_at_precision(ours.value[here], theirs.value[there])
            return bool(same[0]), None if same.all() else int(ours.step[here[np.argmin(same)]])
    return False, None


def _match_sequence(ours: Curve, theirs: Curve) -> tuple[Ints, Ints] | None:
    """Pair the steps of two curves by equal values. Return the steps of `theirs`, and those of `ours` that match them.

    Steps past the end of `ours` are extrapolated at its logging interval. Return None if no sequence matches.
    """
    # Some loggers leave out NaN.
    ours, theirs = ours[np.isfinite(ours.value)], theirs[np.isfinite(theirs.value)]
    if not len(theirs):
        return None
    shifts = [
        (0, 0),
        *((at, 0) for at in _find(theirs.value, ours.value)),
        *((0, at) for at in _find(ours.value, theirs.value)),
    ]
    for here, there in shifts:
        count = min(len(ours) - here, len(theirs) - there)
        mine, other = ours[here : here + count], theirs[there : there + count]
        is_distinctive = count == 1 or np.ptp(mine.value) > 0
        if (
            is_distinctive
            and (count >= thresholds.MIN_SHIFTED_MATCH or here == there)
            and points.equal_at_precision(mine.value, other.value).all()
        ):
            intervals = np.diff(ours.step) if len(ours) > 1 else ours.step
            beyond = theirs.step[there + count :] if np.ptp(intervals) == 0 and intervals[0] else theirs.step[:0]
            continued = ours.step[-1] + intervals[0] * np.arange(1, len(beyond) + 1)
            return np.concatenate([other.step, beyond]), np.concatenate([mine.step, continued])
    return None


def _find(series: Floats, among: Floats) -> list[int]:
    """Return the first few indices in `among` at which the first value of `series` occurs."""
    tolerance = np.maximum(points.resolution(among), points.resolution(series)[0])
    return [int(at) for at in np.flatnonzero(np.abs(among - series[0]) <= tolerance)[:_MAX_SHIFTS_TRIED]]


def on_other_axis(checkpoints: Sequence[Checkpoint], own: Ints, other: Ints) -> list[Checkpoint]:
    """Move checkpoints to another log's step axis, given that step `own[i]` of their log is its step `other[i]`.

    A checkpoint at any other step loses its logged step, and gets a doubt.
    """
    steps = dict(zip(own.tolist(), other.tolist(), strict=True))
    return [
        each._replace(step=steps[each.step_in_log], logged_step=steps[each.step_in_log])
        if each.step_in_log in steps
        else each._replace(logged_step=None, doubt=each.doubt or _OTHER_AXIS)
        for each in checkpoints
    ]


def placed(curves: Curves, theirs: Ints, ours: Ints) -> Curves:
    """Move curves from the steps `theirs` to the matching steps `ours`, dropping points that cannot be translated."""
    result = {}
    for name, curve in curves.items():
        moved = replace(curve, step=_translate(curve.step, theirs, ours))
        moved = moved[np.flatnonzero(moved.step >= 0)]
        if len(moved):
            result[name] = moved[np.argsort(moved.step, kind="stable")]
    return result


def _translate(steps: Ints, theirs: Ints, ours: Ints) -> Ints:
    """Translate `steps` to another axis, given that step `theirs[i]` is `ours[i]` there. Unknown steps become -1."""
    slope = (ours[-1] - ours[0]) / (theirs[-1] - theirs[0]) if len(theirs) > 1 else 0.0
    if slope > 0 and np.allclose(ours[0] + (theirs - theirs[0]) * slope, ours, rtol=0, atol=1e-6):
        exact = ours[0] + (steps - theirs[0]) * slope
        return np.where(np.abs(exact - np.rint(exact)) < 1e-6, np.rint(exact), -1).astype(np.int64)
    at = np.minimum(np.searchsorted(theirs, steps), len(theirs) - 1)
    return np.where(theirs[at] == steps, ours[at], -1)
