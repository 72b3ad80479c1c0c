"""A best checkpoint that is no longer in the run's folder."""

from collections.abc import Iterator

import numpy as np

from runlake.pipelines.checks.check import Run
from runlake.pipelines.checks.finding import Finding, finite_points, label
from runlake.pipelines.checks.findings import best_mismatch
from runlake.pipelines.checks.findings.best_mismatch import best_checkpoint_step, best_metrics
from runlake.pipelines.model import layout
from runlake.pipelines.model.training import Name


def find(run: Run) -> Iterator[Finding]:
    step = best_checkpoint_step(run)
    if step is not None and not any(best_mismatch.find(run)):
        yield from filter(None, [_missing(run, next(iter(best_metrics(run)), None), step)])


def _missing(run: Run, name: Name | None, best_step: int) -> Finding | None:
    kept = {checkpoint.step for checkpoint in run.checkpoints if checkpoint.on_disk and not checkpoint.abandoned}
    # Without numbered checkpoints this is a copy of the log or a Hub repository, which says nothing about the weights.
    if best_step in kept or all(layout.checkpoint_step(each.path) is None for each in run.checkpoints):
        return None
    message = f"The trainer's best checkpoint, checkpoint-{best_step}, is not in the run's folder."
    advice = "Restore it from a backup."
    if name and (goal := run.metrics[name]["goal"]):
        step, value = finite_points(run.curves[name])
        left = np.flatnonzero(np.isin(step, list(kept)))
        if len(left):
            at = left[value[left].argmin() if goal == "min" else value[left].argmax()]
            advice = (
                f"It had {label(name)} {run.metadata.best_metric:.4g}. Restore it, or use the best that is left: "
                f"step {step[at]:,}, with {value[at]:.4g}."
            )
    return Finding("warning", f"{message} {advice}", name, best_step)
