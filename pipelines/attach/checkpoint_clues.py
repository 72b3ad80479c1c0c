"""Compare the clues to a checkpoint's step with its run's log: epochs, scores in its name, and its time."""

import re
from collections.abc import Collection
from functools import cached_property
from typing import NamedTuple

import numpy as np

from runlake.pipelines.model.arrays import Floats, Ints
from runlake.pipelines.model.layout import basename
from runlake.pipelines.model.segment import SAME_MOMENT_S
from runlake.pipelines.model.training import Curve, Training, first_step, has_known_values, last_step

_DECIMAL = re.compile(r"(?<![\d.])\d{1,18}\.(\d{1,18})(?![\d]|e-?\d)")


class Score(NamedTuple):
    """A rounded value in a checkpoint's name, and the curves that it may have come from."""

    value: float
    tolerance: float
    curves: list[Curve]

    def is_logged_at(self, step: int) -> bool:
        # A minus sign cannot be told from a hyphen, and a share is often written as a percentage.
        logged = (abs(curve.value[at]) for curve in self.curves if (at := _index(curve.step, step)) is not None)
        return any(abs(value * scale - self.value) <= self.tolerance for value in logged for scale in (1, 100))


class Timeline:
    """A run's steps, epochs, evaluations and times, for working out when a checkpoint was saved."""

    def __init__(self, run: Training, written: float) -> None:
        self.run, self.written = run, written
        self.first, self.end = first_step(run.curves), max(run.metadata.last_step or 0, last_step(run.curves))
        self._curves = [curve for name, curve in run.curves.items() if name.split != "summary"]
        self._evaluations = [curve for name, curve in run.curves.items() if name.split == "eval"]

    @cached_property
    def evaluated(self) -> Ints:
        """The steps at which the run was evaluated, in order."""
        return np.unique(np.concatenate([np.empty(0, np.int64), *(curve.step for curve in self._evaluations)]))

    def is_evaluated(self, step: int) -> bool:
        return _index(self.evaluated, step) is not None

    @cached_property
    def epochs(self) -> tuple[float, float] | None:
        """The lowest and the highest epoch, or None if the log has no epochs."""
        if self.run.step_unit == "epoch":
            return self.first, self.end
        _, epoch = self._epochs
        return (float(epoch.min()), float(epoch.max())) if len(epoch) else None

    def steps_in(self, epoch: int) -> list[int]:
        """Return the steps at which a checkpoint of this epoch can have been saved: its evaluations, or its end.

        The list is empty if the log lacks that epoch.
        """
        if self.run.step_unit == "epoch":
            return [epoch] if self.first <= epoch <= self.end else []
        steps, epochs = self._epochs
        within = steps[epochs == epoch]
        return [int(step) for step in np.intersect1d(within, self.evaluated)] or [int(step) for step in within[-1:]]

    def may_be_in(self, step: int, epoch: int, slack: int) -> bool:
        """Return whether the points around `step` allow it to lie in `epoch`, give or take `slack` epochs."""
        steps, epochs = self._epochs
        before, after = int(steps.searchsorted(step, "right")) - 1, int(steps.searchsorted(step))
        return bool(
            (before < 0 or np.floor(epochs[before]) - slack <= epoch)
            and (after == len(steps) or epoch <= np.ceil(epochs[after]) + slack)
        )

    def fits_time(self, step: int, modified: float) -> bool:
        """Return whether a checkpoint file with this modification time can have been saved at `step`.

        A copied file is newer than the whole log, so a late time counts against a step only if the run was still going.
        """
        steps, times = self._clock
        if not len(steps):
            return True
        # The log file's own time shows how far the log's clock is from the disk's, by a time zone or by drift.
        offset = self.written - times[-1]
        before = int(steps.searchsorted(step)) - 1
        if before >= 0 and modified < times[before] + min(offset, 0) - SAME_MOMENT_S:
            return False
        later = self.evaluated[self.evaluated > step]
        after = int(steps.searchsorted(later[0])) if len(later) else len(steps)
        return after == len(steps) or not times[after] + max(offset, 0) + SAME_MOMENT_S < modified < times[-1]

    def scores_in(self, path: str, series: Collection[str]) -> list[Score]:
        """Find the scores in a checkpoint's name: decimals after a metric's name or a number, or that vary in `series`.

        `series` has the paths of the same model's other saves. The `3.1` of `llama-3.1-step_100.pt` is not one.
        """
        name, scores = basename(path), []
        for match in _DECIMAL.finditer(name):
            before = name[: match.start()]
            named = self._curves_named(before)
            if named or re.search(r"\d[-_]+$", before) or any(match[0] not in basename(other) for other in series):
                tolerance = 0.5 * 10.0 ** -len(match[1]) + 1e-6 * float(match[0])
                scores.append(Score(float(match[0]), tolerance, named or self._evaluations or self._curves))
        return scores

    def _curves_named(self, text: str) -> list[Curve]:
        """Return the curves whose key or metric ends `text`, by the longest match: `val_loss` is not `loss`."""
        text = _letters(text)
        matches = [
            (len(spelling), curve)
            for name, curve in self.run.curves.items()
            for spelling in map(_letters, (name.metric, *(origin.key for origin in curve.origins)))
            if spelling and text.endswith(spelling)
        ]
        longest = max((length for length, _ in matches), default=0)
        return [curve for length, curve in matches if length == longest]

    @cached_property
    def _epochs(self) -> tuple[Ints, Floats]:
        return _by_step([(curve.step, curve.epoch) for curve in self._curves])

    @cached_property
    def _clock(self) -> tuple[Ints, Floats]:
        return _by_step([(curve.step, curve.wall_time) for curve in self._curves])


def _by_step(axes: list[tuple[Ints, Floats]]) -> tuple[Ints, Floats]:
    """Merge the `(steps, values)` of several curves, such as their epochs, into one known value for each step."""
    # The curves of one table share their arrays.
    known = list({(id(step), id(axis)): (step, axis) for step, axis in axes if has_known_values(axis)}.values())
    if not known:
        return np.empty(0, np.int64), np.empty(0)
    steps, values = np.concatenate([step for step, _ in known]), np.concatenate([axis for _, axis in known])
    is_set = ~np.isnan(values)
    steps, first = np.unique(steps[is_set], return_index=True)
    return steps, values[is_set][first]


def _index(steps: Ints, step: int) -> int | None:
    at = int(steps.searchsorted(step))
    return at if at < len(steps) and steps[at] == step else None


def _letters(text: str) -> str:
    return re.sub(r"[^a-z\d]", "", text.lower())
