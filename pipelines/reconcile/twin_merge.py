"""Put the points of two logs of one training on one axis. None is dropped, and none is stored twice."""

import itertools
from dataclasses import replace

import msgspec
import numpy as np

from runlake.pipelines.model.training import Curve, Curves, Name, Training, last_step
from runlake.pipelines.reconcile import points
from runlake.pipelines.reconcile.checkpoint_steps import on_other_axis
from runlake.pipelines.reconcile.evidence import agreement
from runlake.pipelines.reconcile.evidence.agreement import Values
from runlake.pipelines.reconcile.evidence.alignment import placed
from runlake.pipelines.reconcile.evidence.twins import Record, agreeing_curves, priority


def merge_twin(run: Record, twin: Record, is_forced: bool = False) -> Training | None:
    """`run` with what `twin` adds, or None if some of the twin's points have no step on the run's axis."""
    found = agreeing_curves(run, twin)
    other: Training | None = None
    if found and not found.match.is_mean:
        ours = run.values(found.ours).step[found.match.ours]
        other = _on_axis(twin.training, twin.values(found.theirs).step[found.match.theirs], ours)
    if other is None and is_forced:
        other = twin.training
    return other and _merged(run, other)


def _on_axis(other: Training, theirs: np.ndarray, ours: np.ndarray) -> Training | None:
    if np.array_equal(theirs, ours):
        return other
    results = {name: curve for name, curve in other.curves.items() if name.split == "summary" and len(curve) == 1}
    logged = {name: _with_epochs(curve, other) for name, curve in other.curves.items() if name not in results}
    curves, replaced = placed(logged, theirs, ours), placed(other.replaced, theirs, ours)
    if points.count(curves) + points.count(replaced) < points.count(logged) + points.count(other.replaced):
        return None
    if any((np.diff(curve.step) == 0).any() for curve in curves.values()):
        return None
    curves |= {name: replace(curve, step=np.array([last_step(curves)])) for name, curve in results.items()}
    metadata = msgspec.structs.replace(other.metadata, last_step=None, max_steps=None, save_steps=None, best_step=None)
    checkpoints = on_other_axis(other.checkpoints, theirs, ours)
    return replace(other, curves=curves, replaced=replaced, metadata=metadata, checkpoints=checkpoints)


def _with_epochs(curve: Curve, training: Training) -> Curve:
    return replace(curve, epoch=curve.step.astype(float)) if training.step_unit == "epoch" else curve


def _merged(record: Record, other: Training) -> Training:
    run = record.training
    # Either may know of a resume that the other's log ended before.
    curves = points.without(run.curves, points.without(other.replaced, other.curves, points.roughly), points.roughly)
    added = points.without(other.curves, points.without(run.replaced, run.curves, points.roughly), points.roughly)
    free = [name for name in curves if name not in added]
    if len(free) * len(added) > agreement.MAX_NAME_PAIRS:
        free = []
    is_better = priority(other.format) < priority(run.format)
    for name, curve in sorted(added.items()):
        if name in curves:
            curves = curves | {name: _unrounded(curves[name], curve)} if is_better else curves
            curve = _relabelled(curve, curves[name])
        if not len(curve):
            continue
        target = _name_for(name, curve, curves, free, other.format)
        if is_better and target != name and target in curves:
            curves = curves | {target: _unrounded(curves[target], curve)}
        timed = (
            points.with_axes_from({target: curves[target]}, {target: curve}, points.roughly) if target in curves else {}
        )
        curves = curves | points.fill(timed, {target: curve})[0]
    metadata = other.metadata.updated(run.metadata)
    if last_step(other.curves) > last_step(run.curves):
        metadata.status, metadata.last_step = other.metadata.status, other.metadata.last_step
    return replace(
        run,
        curves=curves,
        replaced=points.union(run.replaced, points.without(other.replaced, run.replaced, points.roughly)),
        metadata=metadata,
        params=other.params | run.params,
        checkpoints=list({each.path: each for each in (*other.checkpoints, *run.checkpoints)}.values()),
    )


def _unrounded(curve: Curve, exact: Curve) -> Curve:
    """`curve` with the digits that `exact` has beyond it. A console log may lead only for its finer steps."""
    ours, theirs = Values(curve), Values(exact)
    match = agreement.match(ours, theirs) if len(ours) and len(theirs) else None
    if match is None:
        return curve
    is_finer = 2 * theirs.tolerance[match.theirs] < ours.tolerance[match.ours]
    here = np.flatnonzero(np.isfinite(curve.value))[match.ours[is_finer]]
    taken = exact[np.flatnonzero(np.isfinite(exact.value))[match.theirs[is_finer]]]
    taken = replace(taken, step=curve.step[here], epoch=curve.epoch[here], wall_time=curve.wall_time[here])
    return Curve.union([curve[np.setdiff1d(np.arange(len(curve)), here)], taken])


def _relabelled(curve: Curve, model: Curve) -> Curve:
    """`curve` less the values that `model` has at other steps. Loggers differ on the step of an evaluation."""
    ours, theirs = Values(model), Values(curve)
    match = agreement.match(ours, theirs) if len(ours) and len(theirs) else None
    if match is None or match.digits < agreement.SAME_CURVE_DIGITS:
        return curve
    moved = theirs.step[match.theirs][ours.step[match.ours] != theirs.step[match.theirs]]
    return curve[~np.isin(curve.step, moved)]


def _name_for(name: Name, curve: Curve, curves: Curves, free: list[Name], format: str) -> Name:
    """The curve of `curves` that this one repeats or goes on, or else a name that none of them has."""
    if name in curves and _is_consistent(curves[name], curve):
        return name
    if renamed := next((other for other in free if agreement.is_same_curve(curves[other], curve)), None):
        return renamed
    suffixes = itertools.chain(["", f"_{format}"], (f"_{format}_{count}" for count in itertools.count(2)))
    return next(each for suffix in suffixes if (each := Name(name.split, name.metric + suffix)) not in curves)


def _is_consistent(first: Curve, second: Curve) -> bool:
    """Whether two curves of one name agree. With no step in common, one must begin after the other ends."""
    here, there = points.shared_steps(first, second)
    if not np.array_equal(np.isfinite(first.value[here]), np.isfinite(second.value[there])):
        return False
    ours, theirs = Values(first), Values(second)
    if not len(ours) or not len(theirs):
        return True
    if not len(here):
        return bool(first.step[-1] < second.step[0] or second.step[-1] < first.step[0])
    return bool(agreement.equal_at(ours, theirs, *agreement.at_same_steps(ours, theirs)).all())
