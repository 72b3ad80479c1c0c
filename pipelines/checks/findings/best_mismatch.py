"""A trainer that took its worst checkpoint for its best."""

from collections.abc import Iterator

import numpy as np

from runlake.pipelines.checks.check import Run
from runlake.pipelines.checks.finding import Finding, finite_points, label
from runlake.pipelines.model import layout
from runlake.pipelines.model.training import Name


def find(run: Run) -> Iterator[Finding]:
    mismatches = [_mismatch(run, name, step) for name, step in best_metrics(run).items()]
    if all(mismatches):
        yield from filter(None, mismatches[:1])


def best_checkpoint_step(run: Run) -> int | None:
    return layout.checkpoint_step(run.metadata.best_checkpoint or "")


def best_metrics(run: Run) -> dict[Name, int]:
    """Find the metrics that the trainer may have chosen its best checkpoint by, each with the step of that value."""
    if run.metadata.best_metric is None:
        return {}
    # The state names neither the metric nor its direction, so the metric is found by its value.
    judged_by = {
        name: int(curve.step[hits[0]])
        for name, curve in run.curves.items()
        if name.split != "summary" and len(hits := np.flatnonzero(curve.value == run.metadata.best_metric))
    }
    saved_step = best_checkpoint_step(run)
    at_save = {name: saved_step for name in judged_by if saved_step and _has_best_at(run, name, saved_step)}
    return {name: step for name, step in (at_save or judged_by).items() if name.split != "train"}


def _has_best_at(run: Run, name: Name, step: int) -> bool:
    curve = run.curves[name]
    return bool((curve.value[curve.step == step] == run.metadata.best_metric).any())


def _mismatch(run: Run, name: Name, chosen_step: int) -> Finding | None:
    row, metadata = run.metrics[name], run.metadata
    if row["goal"] is None or metadata.best_metric is None:
        return None
    step, value = finite_points(run.curves[name])
    # Up to version 4.46 only evaluations at a save compete. Whatever the interval, it divides the chosen step.
    every = (
        metadata.save_steps
        if chosen_step and metadata.save_steps and chosen_step % metadata.save_steps == 0
        else chosen_step
    )
    rivals = (step > 0) & (step % max(every, 1) == 0) & (step <= (metadata.last_step or step[-1]))
    gains = (metadata.best_metric - value) * (1 if row["goal"] == "min" else -1)
    # Saves by the epoch can miss every multiple, but being the worst of several evaluations is proof enough.
    if np.count_nonzero(rivals) < 2 and not metadata.save_steps and len(step) > 2 and chosen_step != step[-1]:
        rivals = step > 0
    if not rivals.any() or gains[rivals].min() < 0 or gains[rivals].max() <= 0:
        return None
    wrong, setting = ("maximised", "False") if row["goal"] == "min" else ("minimised", "True")
    message = (
        f"The trainer's best checkpoint is its worst: {label(name)} is {metadata.best_metric:.4g} at step "
        f"{chosen_step:,}, against {row['best_value']:.4g} at step {row['best_step']:,}, because it was {wrong}. "
        f"Set greater_is_better={setting}, and do not use a model that load_best_model_at_end restored."
    )
    return Finding("error", message, name, row["best_step"])
