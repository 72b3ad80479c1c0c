"""A training loss that jumps far above its neighbours."""

import math
from collections.abc import Iterator

import numpy as np

from runlake.pipelines.checks.check import Run
from runlake.pipelines.checks.finding import Finding, label, median, noise_of
from runlake.pipelines.checks.findings.diverged import diverges_at
from runlake.pipelines.checks.losses import LossCurve
from runlake.pipelines.model.arrays import Floats
from runlake.pipelines.normalize.axes.units import unit_of

_SPIKE_RATIO = 1.5
_SPIKE_BLOCK = 10
_SPIKE_CANDIDATES = 30


def find(run: Run) -> Iterator[Finding]:
    for curve in run.loss_curves:
        if (spike := _spike(curve, run)) and diverges_at(curve) is None:
            yield spike


def _spike(curve: LossCurve, run: Run) -> Finding | None:
    name, step, value, levels = curve
    if len(value) < 2 * _SPIKE_BLOCK or levels.min() <= 0:
        return None
    edges = np.arange(0, len(value), _SPIKE_BLOCK)
    highs, lows = np.maximum.reduceat(value, edges), np.minimum.reduceat(value, edges)
    # Near zero a large ratio is a small change, so a spike must also undo a fair share of the whole descent.
    least = 0.15 * (curve.start - float(levels.min()))
    blocks = np.flatnonzero((highs[1:] > _SPIKE_RATIO * lows[:-1]) & (highs[1:] - lows[:-1] > least)) + 1
    if not len(blocks):
        return None
    logged = run.curves[name]
    epoch, unit = np.floor(logged.epoch[logged.step.searchsorted(step)]), unit_of(logged, run)
    spikes: dict[int, tuple[float, int]] = {}
    for block in blocks[np.argsort(highs[blocks - 1] / highs[blocks])[:_SPIKE_CANDIDATES]].tolist():
        at = block * _SPIKE_BLOCK + int(value[block * _SPIKE_BLOCK : (block + 1) * _SPIKE_BLOCK].argmax())
        level = _level_under_spike(value, at, least)
        if level is not None and not _is_climbing(curve, at, level) and not _restarts_mean(value, epoch, at):
            back = np.flatnonzero(value[at:][:100_000] <= level + 0.2 * (value[at] - level))
            spikes[at] = level, at + int(back[0]) if len(back) else len(value)
    if not spikes:
        return None
    at = max(spikes, key=lambda index: value[index] / spikes[index][0])
    level, back_at = spikes[at]
    count = len({end for _, end in spikes.values()})
    brief = back_at - at <= 1
    if brief and value[at] < 2 * level:
        return None
    outcome = f"was back by {unit} {step[back_at]:,}" if back_at < len(value) else "has not come back yet"
    others = f" It is the largest of at least {count} spikes." if count > 1 else ""
    message = (
        f"{label(name)} jumped from about {level:.4g} to {value[at]:.4g} at {unit} {step[at]:,} and {outcome}.{others} "
        "Look at the data and the learning rate there; gradient clipping may help."
    )
    return Finding("info" if brief and count == 1 else "warning", message, name, int(step[at]))


def _level_under_spike(value: Floats, at: int, least: float) -> float | None:
    """Return the loss's level just before index `at` if that point is a spike well beyond the noise, or else None.

    `least` is the smallest rise that counts.
    """
    level = median(value[max(at - 15, 0) : at])
    if level <= 0 or value[at] < _SPIKE_RATIO * level or value[at] - level < least:
        return None
    # Ratios to the point two before follow a trend, and judge skewed noise as fairly as even noise.
    first = max(at - 100, 0)
    around = np.log(value[first : at + 100].clip(min=level / 1000))
    changes = np.abs(around[2:] - around[:-2])
    usual = 4 * _upper_fifth(changes)
    if at >= 30:
        # One spike often starts a restless stretch, which must not count as its noise.
        usual = min(usual, 7 * _upper_fifth(changes[at - first - 30 : at - first - 2]))
    return level if math.log(value[at] / level) > usual else None


def _is_climbing(curve: LossCurve, at: int, level: float) -> bool:
    """Tell whether the loss rises gradually from an unusually low start, as in a detector's warm-up, at index `at`.

    `level` is the loss's level just before that point.
    """
    began_low = max(level, curve.levels.min()) > _SPIKE_RATIO * curve.start
    return bool(began_low and curve.value[at] < _SPIKE_RATIO * curve.value[at - 1])


def _restarts_mean(value: Floats, epoch: Floats, at: int) -> bool:
    """Tell whether the jump at index `at` is only a running mean that restarts with a new epoch.

    Such a mean is as noisy as one batch early in an epoch, and smooth by its end.
    """
    before = np.flatnonzero(epoch[:at] == epoch[at] - 1)
    if len(before) < 2 * _SPIKE_BLOCK or at - before[-1] > _SPIKE_BLOCK:
        return False
    return noise_of(np.log(value[before[:_SPIKE_BLOCK]])) > 5 * noise_of(np.log(value[before[-_SPIKE_BLOCK:]]))


def _upper_fifth(values: Floats) -> float:
    return float(np.sort(values)[int(0.8 * len(values))])
