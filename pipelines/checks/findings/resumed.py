"""A run that was stopped and resumed. Trainers do not record that, so it is inferred from side effects."""

import math
from collections.abc import Iterator

import numpy as np

from runlake.pipelines.checks.check import Run
from runlake.pipelines.checks.finding import Finding, label, stretches
from runlake.pipelines.model.arrays import Floats, Ints
from runlake.pipelines.model.training import LOSS, Curve, Name

REPORTED_LOSS = Name("summary", "train_loss")
_REPORTED_RUNTIME = Name("summary", "train_runtime")
_REPORTED_SPEED = Name("summary", "train_steps_per_second")
# The Trainer rounded logged losses to four decimals before version 5.
_ROUNDING = 5e-5


def find(run: Run) -> Iterator[Finding]:
    found = _from_report(run) or _from_counter(run)
    if found := found or _from_links(run) or _from_replaced(run):
        yield found


def _from_links(run: Run) -> Finding | None:
    links = [link for link in run.links if link.kind == "resume" and not link.is_same_log]
    if not links:
        return None
    link = max(links, key=lambda link: link.step or 0)
    times = f", the last of {len(links)} resumes" if len(links) > 1 else ""
    message = f"The run was resumed in another log, {link.run}{times}: {link.reason}."
    if run.replaced:
        message += " The points that it abandoned are in replaced_points."
    return Finding("info", message, step=link.step)


def _from_report(run: Run) -> Finding | None:
    """Detect a resume from the Trainer's final `train_loss`, which then disagrees with the logged losses.

    Return None if they agree or cannot be compared. `train_loss` sums only the last attempt, while each logged loss is
    the mean since the one before. Up to version 5.18 that sum is divided by all steps since 0. Later versions divide it
    by the attempt's own steps.
    """
    curves = run.curves
    if run.step_unit != "step" or not all(name in curves for name in (LOSS, REPORTED_LOSS, _REPORTED_RUNTIME)):
        return None
    end, reported = int(curves[REPORTED_LOSS].step[-1]), float(curves[REPORTED_LOSS].value[-1])
    loss = curves[LOSS][: int(curves[LOSS].step.searchsorted(end, side="right"))]
    if len(loss) < 2 or not loss.value.min() >= 0 or not 0 <= reported < math.inf:
        return None
    sums = np.cumsum(loss.value * np.diff(loss.step, prepend=0))
    unlogged = (end - int(loss.step[-1])) * float(loss.value[-3:].mean())
    whole = float(sums[-1]) + unlogged
    tolerance = 0.5 * unlogged + _ROUNDING * end + 1e-4 * whole
    if not math.isfinite(whole) or abs(reported * end - whole) <= tolerance + 0.01 * whole:
        return None
    saves = _possible_saves(run, loss, end)
    after: Floats = whole - np.interp(saves, np.append(0, loss.step), np.append(0, sums))
    runtime = float(curves[_REPORTED_RUNTIME].value[-1])
    speed = float(curves[_REPORTED_SPEED].value[-1]) if _REPORTED_SPEED in curves else math.nan
    # Where a save lies between two logged steps, the loss before it is dropped from the next mean.
    tolerances = tolerance + np.where(np.isin(saves, loss.step), 0, 0.2 * whole / len(loss))
    own_steps = np.abs(speed * runtime - (end - saves)) <= 0.0005 * runtime + 0.5
    misses = np.abs(after - reported * np.where(own_steps, end - saves, end)) / tolerances
    if not len(saves) or not misses.min() <= 1:
        return None
    at = int(misses.argmin())
    step = int(saves[at])
    message = f"The run was resumed at step {step:,}, so its reported runtime covers only the steps after that."
    if own_steps[at]:
        message += f" So does its train_loss of {reported:.3g}; the whole run's mean is {whole / end:.3g}."
    else:
        message += f" Its train_loss of {reported:.3g} is too low: the logged losses average {whole / end:.3g}."
        if speed > 0 and runtime > 0 and step < end:
            true = (end - step) / runtime
            message += f" Its {speed:.3g} steps/s is {speed / true:.1f} times the real {true:.3g}."
    return Finding("warning", f"{message} Compare runs by their curves instead.", REPORTED_LOSS, step)


def _possible_saves(run: Run, loss: Curve, end: int) -> Ints:
    """Return the steps at which a checkpoint may have been saved, or all logged steps if the interval is unknown.

    `end` is the run's last step. Fewer candidates matter, since among all logged steps one would fit any sum by chance.
    """
    every = run.metadata.save_steps
    if not every or not 0 < every < 2**62 or end // every > 1_000_000:
        return loss.step
    evaluated = [curve.step for name, curve in run.curves.items() if name.split == "eval"]
    # `save_steps` keeps its default when saves are by the epoch.
    epochs = run.metadata.last_epoch or 0
    by_epoch = np.arange(1, math.ceil(epochs)) * (end / epochs) if 1 < epochs <= min(end, 1_000_000) else np.empty(0)
    seen = [checkpoint.step for checkpoint in run.checkpoints]
    steps = np.concatenate([np.arange(every, end + 1, every), by_epoch.round(), seen, *evaluated[:1]])
    return np.unique(steps[(steps > 0) & (steps <= end)]).astype(np.int64)


def _from_counter(run: Run) -> Finding | None:
    counter = next((counter for counter in run.token_counters if len(counter.restarts)), None)
    if counter is None:
        return None
    at = counter.restarts[-1]
    times = f", the last of {len(counter.restarts)} resumes" if len(counter.restarts) > 1 else ""
    message = (
        f"The run was resumed after {run.step_unit} {counter.step[at]:,}{times}: {label(counter.name)} fell from "
        f"{counter.value[at]:,.0f} to {counter.value[at + 1]:,.0f}. Use runs.tokens, which covers every attempt."
    )
    return Finding("info", message, counter.name, int(counter.step[at]))


def _from_replaced(run: Run) -> Finding | None:
    names = [name for name in run.replaced if name.split != "summary" and name in run.curves]
    if not names:
        return None
    name = LOSS if LOSS in names else max(names, key=lambda name: len(run.curves[name]))
    kept, replaced = run.curves[name].step, np.unique(run.replaced[name].step)
    # Processes that each append every step differ in their timings alone. A resume repeats only some of the steps.
    if LOSS in run.curves and name != LOSS and 2 * len(replaced) > len(kept):
        return None
    steps = np.union1d(kept, replaced)
    starts, ends = stretches(np.isin(steps, replaced))
    # One step alone was just logged again, unless the run never got back to it. So was every step of a stretch that
    # opens the run, since going back to the first step starts a new training.
    tails = np.flatnonzero((starts > 0) & ((ends - starts > 1) | (steps[ends - 1] > kept[-1])))
    if not len(tails):
        return None
    start, end, unit = starts[tails[-1]], ends[tails[-1]], run.step_unit
    times = f", the last of {len(tails)} resumes" if len(tails) > 1 else ""
    message = (
        f"The run reached {unit} {steps[end - 1]:,}, then was resumed after {unit} {steps[start - 1]:,}{times}. "
        f"The {end - start:,} abandoned points of {label(name)} are in replaced_points; look there for why it stopped."
    )
    return Finding("info", message, name, int(steps[start - 1]))
