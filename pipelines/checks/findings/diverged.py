"""A training loss that rose and stayed high."""

from collections.abc import Iterator

import numpy as np

from runlake.pipelines.checks.check import Run
from runlake.pipelines.checks.finding import Finding, finite_points, label, median, noise_of
from runlake.pipelines.checks.findings.scores import ends_above, is_score
from runlake.pipelines.checks.losses import LossCurve
from runlake.pipelines.model.arrays import Floats
from runlake.pipelines.normalize.axes.units import unit_of

_EXPLOSION = 20


def find(run: Run) -> Iterator[Finding]:
    for curve in run.loss_curves:
        if (start := diverges_at(curve)) is not None and not _scores_better(run, curve.step[start]):
            name, step, value, levels = curve
            unit = unit_of(run.curves[name], run)
            message = (
                f"{label(name)} rose from about {levels.min():.4g} to {median(value[start:][-5:]):.4g} and has stayed "
                f"high since {unit} {step[start]:,}. Go back to an earlier checkpoint, and lower the "
                "learning rate or clip gradients."
            )
            yield Finding("error", message, name, int(step[start]))


def _scores_better(run: Run, since: int) -> bool:
    """Tell whether an evaluation score ends clearly above its best up to step `since`.

    A rising loss is then no divergence: an object detector's loss rises as it finds more objects.
    """
    for name, row in run.metrics.items():
        if name.split == "eval" and row["goal"] == "max" and row["best_value"] is not None and is_score(name, run):
            step, value = finite_points(run.curves[name])
            before = value[step <= since].max(initial=value[0])
            # Among a few evaluations, large gains are most of the measured noise.
            if ends_above(value, before) or 0 < 2 * before < value[-3:].min():
                return True
    return False


def diverges_at(curve: LossCurve) -> int | None:
    """Return the index from which the loss stays far above its best level, or None if it does not diverge."""
    value, levels = curve.value, curve.levels
    best, size = float(levels.min()), len(value) // len(levels)
    # The loss must have grown by half, and given back half of all that it had gained.
    limit = best + 0.5 * max(abs(best), median(value[:3]) - best)
    if max(median(value[-3:]), levels[-1]) <= limit:
        return None
    lowest, width = len(value) - (len(levels) - int(levels.argmin())) * size, max(len(value) // 10, 10)
    # In a short curve an explosion would be most of the measured noise, so the measurement ends before it.
    is_far = value[lowest + size : lowest + width] > _EXPLOSION * abs(limit)
    end = lowest + size + int(is_far.argmax()) if is_far.any() and is_far[is_far.argmax() :].all() else lowest + width
    noise = noise_of(value[max(lowest - width, 0) : max(end, 3)])
    exploded = _EXPLOSION * float(np.abs(value[:2]).max())
    start = _after_last_below(value, max(limit, min(best + 6 * noise, exploded)))
    if len(value) - start >= (2 if value[-2:].min() > exploded else min(max(len(value) // 50, 3), 10)):
        # The trouble began when the loss last left its old level, not when it last crossed the limit.
        return min(start, _after_last_below(value, best + max((limit - best) / 4, 2 * noise)))
    # In a noisy curve single points still reach the old level, so its parts are compared.
    if size >= 5 and levels[-2:].min() > max(limit, best + (3 if size >= 25 else 6) * noise):
        return len(value) - (len(levels) - _after_last_below(levels, limit)) * size
    return None


def _after_last_below(value: Floats, limit: float) -> int:
    return len(value) - int((value <= limit)[::-1].argmax())
