"""Puts the points of two logs of one training on one axis. None is dropped, and none is stored twice."""

import itertools
from dataclasses import replace

import numpy as np

from runlake.pipelines.link.compare import agreement
from runlake.pipelines.link.compare.agreement import Values
from runlake.pipelines.link.compare.alignment import compare, on_other_axis, placed
from runlake.pipelines.link.curves import agreeing_curves
from runlake.pipelines.link.run import LinkedRun
from runlake.pipelines.model import points
from runlake.pipelines.model.arrays import Mask, mask_of, same
from runlake.pipelines.model.training import Curve, Curves, Name, RunMetadata, Training, last_step


def on_axis_of(run: LinkedRun, other: LinkedRun) -> Training | None:
    """Move `other` to the steps at which `run` has the same values. Return None if any point has no step there."""
    found = agreeing_curves(run, other)
    if found is None or found.match.is_mean:
        return None
    ours, theirs = run.values(found.ours).step[found.match.ours], other.values(found.theirs).step[found.match.theirs]
    training = other.training
    if np.array_equal(theirs, ours):
        return training
    results = {name: curve for name, curve in training.curves.items() if name.split == "summary" and len(curve) == 1}
    logged = {name: _with_epochs(curve, training) for name, curve in training.curves.items() if name not in results}
    curves, replaced = placed(logged, theirs, ours), placed(training.replaced, theirs, ours)
    if points.count(curves) + points.count(replaced) < points.count(logged) + points.count(training.replaced):
        return None
    if any((np.diff(curve.step) == 0).any() for curve in curves.values()):
        return None
    curves |= {name: replace(curve, step=np.array([last_step(curves)])) for name, curve in results.items()}
    metadata, checkpoints = training.metadata.without_steps(), on_other_axis(training.checkpoints, theirs, ours)
    return replace(training, curves=curves, replaced=replaced, metadata=metadata, checkpoints=checkpoints)


def _with_epochs(curve: Curve, training: Training) -> Curve:
    return replace(curve, epoch=curve.step.astype(float)) if training.step_unit == "epoch" else curve


def add_log(run: Training, other: Training, is_better: bool = False, is_near: bool = False) -> Training:
    """Merge `other`, a second log of the same training that is already on the same step axis, into `run`.

    With `is_better`, the more precise values of `other` replace rounded ones. `is_near` means that `other` was joined
    on the weaker evidence of a shared run folder: it never removes the run's points, and from the first step at which
    the two differ, its points are stored as replaced.
    """
    # Drop the points that either log marks as abandoned.
    abandoned = {} if is_near else points.without(other.replaced, other.curves, points.equal_at_precision)
    curves = points.without(run.curves, abandoned, points.equal_at_precision)
    added = points.without(
        other.curves, points.without(run.replaced, run.curves, points.equal_at_precision), points.equal_at_precision
    )
    branch = compare(run, replace(other, curves=added))[1] if is_near else None
    replaced = other.replaced
    if branch is not None:
        replaced = points.union(replaced, points.select(added, lambda curve: curve.step >= branch))
        added = points.select(added, lambda curve: curve.step < branch)
    unmatched_names = [name for name in curves if name not in added]
    if len(unmatched_names) * len(added) > agreement.MAX_NAME_PAIRS:
        unmatched_names = []
    for name, curve in sorted(added.items()):
        if name in curves and not _repeats(curves[name], curve):
            curves[name] = _unrounded(curves[name], curve) if is_better else curves[name]
            if not len(curve := _without_relabelled(curve, curves[name])):
                continue
            if not _is_consistent(curves[name], curve, is_near):
                name = _name_for(name, curve, curves, unmatched_names, other.format)
            elif len(differing := curve[_contradicts(curves[name], curve)]):
                replaced = points.union(replaced, {name: differing})
        elif name not in curves:
            name = _name_for(name, curve, curves, unmatched_names, other.format)
        if name in curves:
            own = {name: _unrounded(curves[name], curve) if is_better else curves[name]}
            curve = points.fill_missing_steps(
                points.with_axes_from(own, {name: curve}, points.equal_at_precision), {name: curve}
            )[0][name]
        curves[name] = curve
    for known in (curves, run.replaced):
        replaced = points.without(replaced, known, points.equal_at_precision)
    return replace(
        run,
        step_unit=run.step_unit if run.curves else other.step_unit,
        curves=curves,
        replaced=points.union(run.replaced, replaced),
        metadata=_metadata(run, other, has_branched=branch is not None),
        params=other.params | run.params,
        checkpoints=list({each.path: each for each in (*other.checkpoints, *run.checkpoints)}.values()),
    )


def _metadata(run: Training, other: Training, has_branched: bool) -> RunMetadata:
    metadata = other.metadata.updated(run.metadata)
    if has_branched or run.metadata.status == "finished":
        return metadata.changed(status=run.metadata.status)
    if last_step(other.curves) > last_step(run.curves):
        return metadata.changed(status=other.metadata.status, last_step=other.metadata.last_step)
    return metadata.changed(status=other.metadata.status or run.metadata.status)


def _repeats(curve: Curve, other: Curve) -> bool:
    """Return whether one of two curves is the start of the other. It is the usual case, and quick to tell."""
    count = min(len(curve), len(other))
    is_in_step = np.array_equal(curve.step[:count], other.step[:count])
    return is_in_step and bool(points.equal_at_precision(curve.value[:count], other.value[:count]).all())


def _unrounded(curve: Curve, exact: Curve) -> Curve:
    """Return `curve` with its rounded values replaced by the matching, more precise values of `exact`.

    If the two do not match, return `curve` unchanged.
    """
    ours, theirs = Values(curve), Values(exact)
    match = agreement.match(ours, theirs) if len(ours) and len(theirs) else None
    if match is None:
        return curve
    is_finer = 2 * theirs.tolerance[match.theirs] < ours.tolerance[match.ours]
    here = np.flatnonzero(np.isfinite(curve.value))[match.ours[is_finer]]
    taken = exact[np.flatnonzero(np.isfinite(exact.value))[match.theirs[is_finer]]]
    taken = replace(taken, step=curve.step[here], epoch=curve.epoch[here], wall_time=curve.wall_time[here])
    return Curve.union([curve[np.setdiff1d(np.arange(len(curve)), here)], taken])


def _without_relabelled(curve: Curve, model: Curve) -> Curve:
    """Drop the points of `curve` that `model` has at other steps. Loggers differ on the step of an evaluation."""
    ours, theirs = Values(model), Values(curve)
    match = agreement.match(ours, theirs) if len(ours) and len(theirs) else None
    if match is None or match.digits < agreement.SAME_CURVE_DIGITS:
        return curve
    moved = theirs.step[match.theirs][ours.step[match.ours] != theirs.step[match.theirs]]
    return curve[~np.isin(curve.step, moved)]


def _name_for(name: Name, curve: Curve, curves: Curves, unmatched_names: list[Name], format: str) -> Name:
    """Choose the name under which to add `curve`, from a second log, to the run's `curves`.

    `unmatched_names` are the run's metrics that the second log has no namesake for. If one of them has the same values,
    return that name. Otherwise return `name`, or if it is taken, `name` with the second log's `format` as a suffix, as
    in `loss_csv`.
    """
    if renamed := next((other for other in unmatched_names if agreement.is_same_curve(curves[other], curve)), None):
        return renamed
    suffixes = itertools.chain(["", f"_{format}"], (f"_{format}_{count}" for count in itertools.count(2)))
    return next(each for suffix in suffixes if (each := Name(name.split, name.metric + suffix)) not in curves)


def _is_consistent(first: Curve, second: Curve, is_near: bool) -> bool:
    """Return whether two curves of one name measure one thing: most of their shared steps agree.

    With no step in common they must lie in one run folder (`is_near`), or one must begin after the other ends.
    """
    if shared := len(points.shared_steps(first, second)[0]):
        return 2 * int(_contradicts(first, second).sum()) < shared
    return is_near or bool(first.step[-1] < second.step[0] or second.step[-1] < first.step[0])


def _contradicts(curve: Curve, other: Curve) -> Mask:
    """Mark the points of `other` that have another value in `curve`, beyond the precision of either."""
    here, there = points.shared_steps(curve, other)
    ours, theirs = curve.value[here], other.value[there]
    with np.errstate(invalid="ignore"):
        is_close = np.abs(ours - theirs) <= 1.001 * np.maximum(
            agreement.tolerance_of(ours), agreement.tolerance_of(theirs)
        )
    return mask_of(there[~(is_close | same(ours, theirs))], len(other))
