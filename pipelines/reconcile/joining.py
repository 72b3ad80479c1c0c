"""Add what a second logger recorded to a run, never as a second copy of a point."""

from dataclasses import replace

from runlake.pipelines.model.training import Curves, Training
from runlake.pipelines.reconcile import points
from runlake.pipelines.reconcile.evidence.agreement import MAX_NAME_PAIRS, is_same_curve
from runlake.pipelines.reconcile.evidence.alignment import compare


def join(run: Training, other: Training) -> Training:
    """`run` with what `other`, on the same axis, adds. Where they differ, its point goes to `replaced`."""
    other = replace(other, curves=_named_like(other.curves, run.curves))
    _, fork = compare(run, other)
    live = points.without(other.curves, run.replaced, points.roughly)
    if fork is not None:
        live = points.select(live, lambda curve: curve.step < fork)
    curves, _ = points.fill(points.with_axes_from(run.curves, other.curves, points.roughly), live)
    left = points.union(other.replaced, other.curves)
    for stored in (curves, run.replaced):
        left = points.without(left, stored, points.roughly)
    metadata = other.metadata.updated(run.metadata)
    if fork is not None:
        metadata.status = run.metadata.status
    elif run.metadata.status != "finished":
        metadata.status = other.metadata.status or run.metadata.status
    return replace(
        run,
        step_unit=run.step_unit if run.curves else other.step_unit,
        curves=curves,
        replaced=points.union(run.replaced, left),
        metadata=metadata,
        params=other.params | run.params,
    )


def _named_like(curves: Curves, model: Curves) -> Curves:
    """`curves`, with each one that repeats a curve of `model` under another key given that curve's name."""
    unknown, free = sorted(curves.keys() - model.keys()), sorted(model.keys() - curves.keys())
    if len(unknown) * len(free) > MAX_NAME_PAIRS:
        return curves
    renamed = dict(curves)
    for name in unknown:
        twin = next((each for each in free if each not in renamed and is_same_curve(curves[name], model[each])), None)
        if twin is not None:
            renamed[twin] = renamed.pop(name)
    return renamed
