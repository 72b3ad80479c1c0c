"""The training that an earlier and a later attempt make together."""

from dataclasses import replace

from runlake.pipelines.model.training import RunMetadata, Training, first_step, last_step
from runlake.pipelines.reconcile import points
from runlake.pipelines.reconcile.evidence.attempts import overlap, renamed_like


def merge_resume(earlier: Training, later: Training, whole_histories: bool) -> Training:
    """The training that two records show together. Where they diverge, the earlier one's tail is replaced."""
    earlier = replace(earlier, curves=renamed_like(earlier.curves, later.curves))
    withdrawn = points.without(earlier.curves, later.replaced)
    cut = _cut(replace(earlier, curves=withdrawn, replaced={}), later, whole_histories)
    kept = withdrawn if cut is None else points.select(withdrawn, lambda curve: curve.step < cut)
    curves, _ = points.fill(later.curves, kept)
    replaced = later.replaced
    for more in (earlier.replaced, earlier.curves):
        replaced = points.union(points.without(more, replaced), replaced)
    checkpoints = {
        checkpoint.path: checkpoint._replace(abandoned=True)
        if cut is not None and (checkpoint.step_in_log or checkpoint.step) >= cut
        else checkpoint
        for checkpoint in earlier.checkpoints
    } | {checkpoint.path: checkpoint for checkpoint in later.checkpoints}
    return replace(
        later,
        step_unit=later.step_unit if later.curves else earlier.step_unit,
        curves=curves,
        replaced=points.without(replaced, curves),
        metadata=_metadata(earlier, later, resumed=cut is not None),
        params=earlier.params | later.params,
        checkpoints=list(checkpoints.values()),
    )


def _cut(earlier: Training, later: Training, whole_histories: bool) -> int | None:
    """The step from which the earlier record's points are replaced."""
    agreeing, conflict = overlap(earlier, later, whole_histories)
    if whole_histories or not later.curves:
        return conflict
    cut = conflict if agreeing else first_step(later.curves)
    if cut is None or (not agreeing and earlier.curves.keys().isdisjoint(later.curves)):
        return None
    # When the current step is logged again, only the keys that are logged again are replaced.
    return cut if cut < last_step(earlier.curves) else None


def _metadata(earlier: Training, later: Training, resumed: bool) -> RunMetadata:
    reached = [max(each.metadata.last_step or -1, last_step(each.curves)) for each in (earlier, later)]
    if reached[1] < reached[0] and not resumed:
        metadata = later.metadata.updated(earlier.metadata)
    else:
        metadata = earlier.metadata.updated(later.metadata)
        if resumed or reached[1] > reached[0]:
            metadata.status, metadata.last_step = later.metadata.status, later.metadata.last_step
    metadata.started_at = min(filter(None, (earlier.metadata.started_at, later.metadata.started_at)), default=None)
    return metadata
