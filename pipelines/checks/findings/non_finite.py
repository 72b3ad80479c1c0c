"""A loss, gradient norm or score that is NaN or infinite."""

from collections.abc import Iterator

import numpy as np

from runlake.pipelines.checks.check import Run
from runlake.pipelines.checks.finding import Finding, Severity, label, stretches
from runlake.pipelines.checks.goals import words_of
from runlake.pipelines.model.training import EVAL_LOSS, LOSS, Curve, Name
from runlake.pipelines.model.vocabulary import is_loss
from runlake.pipelines.normalize.axes.units import unit_of

CHECK_NUMBERS = "Go back to an earlier checkpoint, and check the learning rate, the precision and the data there."


def find(run: Run) -> Iterator[Finding]:
    affected = [name for name, row in run.metrics.items() if row["non_finite"] and name.split != "summary"]
    # The parts of a loss, and all that is evaluated, break with it. They would only repeat its finding.
    for names in (
        [name for name in affected if name == LOSS or _is_grad_norm(name)],
        [name for name in affected if name != LOSS and is_loss(name.metric)],
        [name for name in affected if name.split != "train" and run.metrics[name]["goal"]],
    ):
        found = [finding for name in names if (finding := _non_finite(name, run))]
        yield from found
        if any(finding.severity != "info" for finding in found):
            return


def _is_grad_norm(name: Name) -> bool:
    return name.split == "train" and words_of(name.metric) in ({"grad", "norm"}, {"gradient", "norm"}, {"gnorm"})


def _non_finite(name: Name, run: Run) -> Finding | None:
    curve, unit = run.curves[name], unit_of(run.curves[name], run)
    starts, ends = stretches(~np.isfinite(curve.value))
    lengths = ends - starts
    count, lasts = int(lengths.sum()), ends[-1] == len(curve)
    is_main = name == LOSS or (name.split == "train" and is_loss(name.metric) and LOSS not in run.curves)
    if count == len(curve):
        if name == EVAL_LOSS and _was_evaluated(run, int(curve.step[0])):
            message = (
                f"{label(name)} is NaN or infinite at all {count:,} evaluations. "
                "Check the precision, and look for examples whose labels are all masked."
            )
            return Finding("warning", message, name, int(curve.step[0]))
        if not is_main and not (_is_grad_norm(name) and count >= 3):
            return None
        message = f"{label(name)} is NaN or infinite at all {count:,} points. Check the inputs, labels and precision."
        return Finding("error", message, name, int(curve.step[0]))
    # A table has NaN in the rows where a metric was not measured, so a gap like the earlier ones is no break.
    if lasts and lengths[-1] > lengths[:-1].max(initial=0) and (lengths[-1] >= 3 or not _is_grad_norm(name)):
        step = int(curve.step[starts[-1]])
        severity: Severity = "error" if name.split == "train" and (is_main or _is_grad_norm(name)) else "warning"
        advice = CHECK_NUMBERS if severity == "error" else "Check how it is computed, and the weights from there on."
        message = (
            f"{label(name)} went from {curve.value[starts[-1] - 1]:.4g} to {curve.value[starts[-1]]} at {unit} "
            f"{step:,} and never came back ({lengths[-1]:,} of {len(curve):,} points). {advice}"
        )
        return Finding(severity, message, name, step)
    if _is_grad_norm(name):
        # Mixed precision finds its loss scale by overflowing now and then, and skips those updates.
        if count < 5 or count < 0.1 * len(curve):
            return None
        advice = "Mixed precision skips such updates. For this many, try bf16 or a lower learning rate."
    elif is_main and not _is_placeholder(curve, count):
        advice = "Look at the batches there, and check that those updates were skipped."
    else:
        return None
    step = int(curve.step[starts[0]])
    message = f"{label(name)} is NaN or infinite at {count:,} of {len(curve):,} points, first at {unit} {step:,}."
    return Finding("warning", f"{message} {advice}", name, step)


def _was_evaluated(run: Run, step: int) -> bool:
    """Tell whether any evaluation metric, even a runtime, has a finite value other than 0 at `step`."""
    values = (curve.value[curve.step == step] for name, curve in run.curves.items() if name.split == "eval")
    return any((np.isfinite(value) & (value != 0)).any() for value in values)


def _is_placeholder(curve: Curve, count: int) -> bool:
    """Tell whether a curve's `count` non-finite values are filler: NaN in the first row, or at a fixed interval."""
    gaps = np.flatnonzero(np.isnan(curve.value))
    if len(gaps) < count:
        return False
    intervals = np.unique(np.diff(gaps)).tolist()
    return gaps.tolist() == [0] or (count >= 3 and len(intervals) == 1 and intervals[0] > 1)
