"""The evidence that one run took up the training of another, beyond what `normalize.resumes` asks within a log."""

import re
from typing import NamedTuple

import numpy as np

from runlake.pipelines.model import layout
from runlake.pipelines.model.rows import RunRow
from runlake.pipelines.model.training import last_step
from runlake.pipelines.normalize.resumes import comparison_rank, resume_evidence
from runlake.pipelines.reconcile.evidence import agreement
from runlake.pipelines.reconcile.evidence.param_differences import differing_params
from runlake.pipelines.reconcile.evidence.samples import late_start
from runlake.pipelines.reconcile.evidence.twins import Record, are_set_apart, tracker_id

_REPEAT_PRECISION = 0.002
"""One value that is logged again is a sign only if it is written this precisely, relatively."""
_USUAL_CHANGES = 4
"""A run of another name must go on from the last point, and jump at most this many times as far as usual."""
_MIN_POINTS = 5
"""Fewer do not show what is usual."""


class Continuation(NamedTuple):
    reason: str
    step: int
    """The later run's first."""
    is_branch: bool
    """Whether the earlier run is a training in its own right, which the later one must not replace."""
    is_doubtful: bool
    """Whether it may be chance, unless other runs go on from there too."""
    distance: tuple[bool, bool, float]
    """Lowest for the likeliest of several earlier runs."""


def continuation(earlier: Record, later: Record) -> Continuation | None:
    """Whether `later` took up the training of `earlier` from a checkpoint."""
    old, new = earlier.training, later.training
    start = late_start(new.curves)
    shared = [name for name in later.telling if name in old.curves and len(earlier.values(name))]
    if start is None or not shared or old.step_unit != new.step_unit:
        return None
    # What one log holds was told apart when it was read. A tracker gives each attempt an id of its own.
    if earlier.row.log_dir == later.row.log_dir and tracker_id(earlier.row) == tracker_id(later.row):
        return None
    if are_set_apart(earlier.setting, later.setting) or not (reason := resume_evidence(old.curves, new.curves)):
        return None
    name = min(shared, key=lambda name: (comparison_rank(name.metric), -len(earlier.values(name))))
    ours, theirs = earlier.values(name), later.values(name)
    here, there = agreement.at_same_steps(ours, theirs)
    is_distinctive = theirs.unit[there[:1]] < _REPEAT_PRECISION * np.abs(theirs.value[there[:1]])
    repeats = bool((agreement.equal_at(ours, theirs, here[:1], there[:1]) & is_distinctive).any())
    goes_further = last_step(new.curves) > last_step(old.curves)
    abandoned = int(np.count_nonzero(ours.step > theirs.step[0]))
    # Any run of a sweep passes near any other. It must have had that very value, or have stopped about there.
    if not repeats and (2 * abandoned >= len(ours) or not goes_further):
        return None
    before = ours.value[: max(1, int(np.searchsorted(ours.step, theirs.step[0])))]
    is_stranger = not repeats and not _are_named_alike(earlier.row, later.row)
    if is_stranger:
        if abandoned or len(before) < _MIN_POINTS:
            return None
        if abs(theirs.value[0] - before[-1]) > _USUAL_CHANGES * np.abs(np.diff(before[-10:])).mean():
            return None
    is_doubtful = is_stranger and layout.parent(earlier.row.files[0]) != layout.parent(later.row.files[0])
    is_branch = (
        is_doubtful
        or bool(differing_params(earlier.params, later.params, resuming=True))
        or (abandoned > 0 and (earlier.row.status == "finished" or not goes_further))
    )
    gap = abs(float(np.median(before[-3:])) - float(np.median(theirs.value[:3])))
    return Continuation(reason, start, is_branch, is_doubtful, (not repeats, is_branch, gap))


def _are_named_alike(first: RunRow, second: RunRow) -> bool:
    """As `version_0` and `version_1` are, or `exp.log` and `exp_resumed.log`."""
    a, b = (re.sub(r"\d+", "0", re.sub(r"\.\w+$", "", row.path)) for row in (first, second))
    return a.startswith(b) or b.startswith(a)
