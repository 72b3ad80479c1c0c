"""Totals that a log only implies: tokens seen and time spent."""

import math
from typing import NamedTuple

import numpy as np

from runlake.pipelines.model.arrays import Floats, Ints, Mask
from runlake.pipelines.model.rows import Row
from runlake.pipelines.model.training import Curve, Name, Training
from runlake.pipelines.normalize.axes.durations import runtime
from runlake.schemas.stored import TOKEN_METRICS

_PAUSE_S = 3600
_PAUSE_GAPS = 100
_RUNTIME_SO_FAR = Name("train", "runtime")
_RUNTIME_AT_END = Name("summary", "train_runtime")


class TokenCounter(NamedTuple):
    """A curve of the tokens seen so far, which may restart from zero with each resumed attempt."""

    name: Name
    step: Ints
    value: Floats
    restarts: Ints
    """The index of the last point of each attempt but the final one."""

    @property
    def total(self) -> float:
        return float(self.value[-1] + self.value[self.restarts].sum())

    def rows(self) -> list[Row]:
        """Return the counter's rows of `token_counters`, one for each attempt."""
        rows, first, before = [], 0, 0.0
        for last in (*self.restarts.tolist(), len(self.step) - 1):
            steps = {"first_step": int(self.step[first]), "last_step": int(self.step[last])}
            rows.append(steps | {"metric": self.name.metric, "tokens_before": before})
            first, before = last + 1, before + float(self.value[last])
        return rows


def token_counters(training: Training) -> list[TokenCounter]:
    names = [name for metric in TOKEN_METRICS if (name := Name("train", metric)) in training.curves]
    return [counter for name in names if (counter := _as_counter(name, training.curves[name]))]


def counter_rows(counters: list[TokenCounter]) -> list[Row]:
    """Return a run's rows of `token_counters`, from the densest of the counters that end at the first one's total."""
    agreeing = [each for each in counters if abs(each.total - counters[0].total) < 1]
    return min(agreeing, key=lambda each: (-len(each.step), each.name)).rows() if agreeing else []


def runtime_of(training: Training, started_at: float | None, ended_at: float | None) -> float | None:
    """Return the seconds of training over all attempts, from the trainer's timers or else from timestamps.

    `started_at` and `ended_at` are the first and last timestamps. Return None if there is neither a timer nor a clock.
    """
    stated = training.metadata.runtime_s
    if any(len(curve.origins) > 1 for curve in training.curves.values()):
        # Each file's own total covers only the attempt that wrote it.
        stated = max(stated or 0, runtime(training.curves) or 0) or None
    if reported := _trainer_runtime(training):
        return max(reported, stated or 0)
    if stated is not None or started_at is None or ended_at is None:
        return stated
    # Times are stored in microseconds, and a stored run must give the same result as one that was just read.
    span = float(np.rint(ended_at * 1e6) - np.rint(started_at * 1e6)) / 1e6
    return span - _paused(*_clock(training)) if span > _PAUSE_S or training.replaced else span


def longest_timed(training: Training) -> Curve | None:
    timed = (curve for curve in training.curves.values() if math.isfinite(curve.wall_time[-1]))
    return max(timed, key=len, default=None)


def without_pauses(gaps: Floats) -> Mask:
    """Return a mask of the time gaps that count as training: positive, and not so long as to be a wait for a resume."""
    forward = gaps > 0
    if not (gaps > _PAUSE_S).any():
        return forward
    return forward & (gaps <= max(_PAUSE_S, _PAUSE_GAPS * float(np.median(gaps[forward]))))


def clock_span(training: Training) -> tuple[float | None, float | None]:
    """Return the times at which the run began and at which its last point was logged, each None if unknown."""
    times = [float(curve.wall_time[end]) for curve in training.curves.values() for end in (0, -1)]
    times = [time for time in times if math.isfinite(time)]
    started_at = training.metadata.started_at
    return min(times, default=None) if started_at is None else started_at, max(times, default=None)


def _as_counter(name: Name, curve: Curve) -> TokenCounter | None:
    """Interpret a curve as a cumulative token count. Return None if it looks like a count for each step instead."""
    step, value = curve.step, curve.value
    if not math.isfinite(value.sum()):
        step, value = step[np.isfinite(value)], value[np.isfinite(value)]
    if not len(value) or value[-1] <= 0:
        return None
    restarts = np.flatnonzero(value[1:] < value[:-1])
    if len(restarts):
        rises = np.diff(value) / np.diff(step)
        if 2 * len(restarts) > np.count_nonzero(rises > 0):
            return None
        # After a true restart the counter holds about one interval's worth.
        interval = np.median(rises[rises > 0]) * (step[restarts + 1] - step[restarts])
        if (value[restarts + 1] > 5 * interval).any():
            return None
    elif len(value) > 1 and (value[-1] - value[0]) / value[-1] < 0.1 * (step[-1] - step[0]) / step[-1]:
        # A total grows with the steps. A few amounts that happen to rise do not.
        return None
    return TokenCounter(name, step, value, restarts)


def _clock(training: Training) -> tuple[Floats, Mask]:
    """Return the sorted timestamps of the longest curve in all attempts, and a mask of the abandoned points."""
    kept = longest_timed(training)
    name = next((name for name, curve in training.curves.items() if curve is kept), None)
    if kept is None or name not in training.replaced:
        times = np.empty(0) if kept is None else kept.wall_time
        return times, np.zeros(len(times), bool)
    times = np.append(kept.wall_time, training.replaced[name].wall_time)
    order = np.argsort(times, kind="stable")
    return times[order], order >= len(kept)


def _paused(times: Floats, abandoned: Mask) -> float:
    """Sum the seconds between attempts: the very long gaps, and the gap after each stretch of abandoned points."""
    gaps = np.diff(times)
    return float(gaps[(gaps > 0) & (~without_pauses(gaps) | (abandoned[:-1] & ~abandoned[1:]))].sum())


def _trainer_runtime(training: Training) -> float | None:
    """Sum the Hugging Face Trainer's `train_runtime` over all attempts, or return None if it was not logged.

    That timer restarts with each attempt. It is logged at the end, and sometimes on every row.
    """
    rows, ends = training.curves.get(_RUNTIME_SO_FAR), training.curves.get(_RUNTIME_AT_END)
    if rows is not None and not rows.origins[0].key.endswith("train_runtime"):
        rows = None
    if rows is None and ends is None:
        return None
    if rows is None and ends is not None and len(ends) == 1:
        return float(ends.value[0]) + _before_last_attempt(training, ends) if math.isfinite(ends.value[0]) else None
    logged = Curve.union([curve for curve in (rows, ends) if curve is not None])
    logged = logged[np.isfinite(logged.value)]
    if not len(logged):
        return None
    seconds = logged.value
    # An attempt's last reading is its end-of-training entry, or else the one before the timer falls.
    is_last = np.append(seconds[1:] < seconds[:-1], True)
    if ends is not None:
        is_last[:-1] |= np.isin(logged.step[:-1], ends.step) & (np.diff(logged.step) > 0)
    return max(float(seconds[is_last].sum()), float(seconds[-1]) + _before_last_attempt(training, logged))


def _before_last_attempt(training: Training, logged: Curve) -> float:
    """Estimate from the run's timestamps the seconds of training before its last attempt.

    `logged` is the curve of the Trainer's `train_runtime`.
    """
    if (timed := longest_timed(training)) is None:
        return 0
    ended = float(logged.wall_time[-1] if math.isfinite(logged.wall_time[-1]) else timed.wall_time[-1])
    times, abandoned = _clock(training)
    earlier = times < ended - float(logged.value[-1])
    if len(times := times[earlier]) < 2:
        return 0
    # The steps before the first point took about as long as those after it.
    return float(times[-1] - times[0]) - _paused(times, abandoned[earlier]) + float(np.median(np.diff(times)))
