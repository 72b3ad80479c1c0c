"""A loss of exactly zero, which often hides a NaN or labels that are all masked."""

from collections.abc import Iterator

import numpy as np

from runlake.pipelines.checks.check import Run
from runlake.pipelines.checks.finding import Finding, label, median, stretches
from runlake.pipelines.checks.findings.non_finite import CHECK_NUMBERS
from runlake.pipelines.model.training import LOSS, Name
from runlake.pipelines.normalize.axes.units import unit_of

GRAD_NORM = Name("train", "grad_norm")
_ROUNDS_TO_ZERO = 0.01


def find(run: Run) -> Iterator[Finding]:
    # A part of a loss is zero whenever it is switched off.
    if LOSS not in run.losses or run.metrics[LOSS]["min_value"] != 0:
        return
    curve, unit = run.curves[LOSS], unit_of(run.curves[LOSS], run)
    starts, ends = stretches(curve.value == 0)
    longest = (ends - starts).argmax()
    start, end = int(starts[longest]), int(ends[longest])
    step, count, lasts = int(curve.step[start]), end - start, end == len(curve)
    hides_nan = _has_broken_gradient(run, step, int(curve.step[end - 1]))
    before = curve.value[max(start - 5, 0) : start]
    sudden = median(before) >= _ROUNDS_TO_ZERO and before[-1] >= _ROUNDS_TO_ZERO if start else lasts
    if not (hides_nan and (lasts or count >= 3)) and not (sudden and count >= (3 if lasts else 10)):
        return
    origin = f"fell from {before[-1]:.4g} to exactly 0 at" if start else "is exactly 0 from"
    cause = (
        f"The gradient is not finite there, and the Trainer logs a NaN loss as 0. {CHECK_NUMBERS}"
        if hides_nan
        else "Check for a NaN loss logged as 0, and for labels that are all masked or cut off."
    )
    message = f"{label(LOSS)} {origin} {unit} {step:,} and stayed there for {count:,} of {len(curve):,} points. {cause}"
    yield Finding("error" if lasts else "warning", message, LOSS, step)


def _has_broken_gradient(run: Run, first_step: int, last_step: int) -> bool:
    if (norm := run.curves.get(GRAD_NORM)) is None:
        return False
    during = norm.value[(norm.step >= first_step) & (norm.step <= last_step)]
    return 2 * int(np.count_nonzero(~np.isfinite(during))) > len(during)
