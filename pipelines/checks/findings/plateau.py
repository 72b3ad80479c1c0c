"""A training loss that never improved."""

import math
from collections.abc import Iterator

from runlake.pipelines.checks.check import Run
from runlake.pipelines.checks.finding import Finding, finite_points, label, median, noise_of
from runlake.pipelines.checks.findings.diverged import diverges_at
from runlake.pipelines.checks.findings.scores import ends_above
from runlake.pipelines.checks.losses import LossCurve
from runlake.pipelines.normalize.axes.units import unit_of

_NO_GAIN = 0.02
_LONG = 50
_MOST_OPENING = 10
"""A loss that fell by a larger factor at once has converged."""
_WIDEST_RANGE = 10
"""Levels that differ by a larger factor are not flat, although their changes would pass for noise."""


def find(run: Run) -> Iterator[Finding]:
    plateaus = (_plateau(curve, unit_of(run.curves[curve.name], run)) for curve in run.loss_curves)
    flat = list(filter(None, plateaus))
    # One flat part of a loss means nothing while another falls.
    is_flat = flat and len(flat) == len(run.losses) and all(diverges_at(curve) is None for curve in run.loss_curves)
    if is_flat and not _too_early(run) and not _other_metric_improves(run):
        yield flat[0]


def _plateau(curve: LossCurve, unit: str) -> Finding | None:
    curve, opening = _after_opening(curve), curve
    name, step, value, levels = curve
    # A log that begins late in a run does not show what was gained before.
    if len(value) < 20 or step[0] > 0.2 * step[-1] or levels.min() <= 0:
        return None
    if levels.max() > _WIDEST_RANGE * levels.min():
        return None
    end, noise = median(levels[-len(levels) // 3 :]), noise_of(value)
    slack = _NO_GAIN * end
    if curve.start - end > max(3 * noise, slack) or curve.start - levels.min() > max(4.5 * noise, slack):
        return None
    for part in (20, 4):
        head, tail = value[: max(len(value) // part, 5)], value[-len(value) // 3 :]
        if head.mean() - tail.mean() > max(2.5 * noise * math.sqrt(1 / len(head) + 1 / len(tail)), slack):
            return None
    since = "" if curve is opening else f" after its first value of {opening.value[0]:.4g}"
    message = (
        f"{label(name)} never improved beyond {_NO_GAIN:.0%} or its noise ({noise:.2g}){since}: "
        f"about {head.mean():.4g} at first and {tail.mean():.4g} by {unit} {step[-1]:,}. Check the learning rate and "
        "that the weights are being updated, and judge the run by an evaluation."
    )
    return Finding("warning", message, name, int(step[0]))


def _after_opening(curve: LossCurve) -> LossCurve:
    """Drop a long curve's first point if that alone is high.

    Even a model that learns nothing soon predicts the mean. Any other curve is returned unchanged.
    """
    value = curve.value
    if len(value) < _LONG:
        return curve
    following = value[1:3].max() * (1 + _NO_GAIN) + 3 * noise_of(value)
    if not following < value[0] < _MOST_OPENING * curve.levels.min():
        return curve
    return curve._replace(step=curve.step[1:], value=value[1:])


def _too_early(run: Run) -> bool:
    return run.summary["status"] == "incomplete" and (run.summary["progress"] or 1) < 0.1


def _other_metric_improves(run: Run) -> bool:
    """Tell whether any other metric with a goal improved. An evaluation can show a gain that batch noise hides."""
    for name, row in run.metrics.items():
        if name.split in ("train", "eval") and name not in run.losses and row["best_value"] is not None:
            value = finite_points(run.curves[name])[1] * (1 if row["goal"] == "max" else -1)
            value = value[1:] if len(value) >= _LONG else value
            if ends_above(value, value[0]):
                return True
    return False
