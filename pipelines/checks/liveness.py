"""Computes when a run was last seen alive, when it will count as stalled, and when it should finish.

These are fixed times. The view `runs` compares them with the present, so a run's state changes without a load.
"""

import math

import numpy as np

from runlake.pipelines.checks.totals import longest_timed, without_pauses
from runlake.pipelines.model.rows import RunRow, microseconds
from runlake.pipelines.model.training import Training

_LEAST_PATIENCE_S = 15 * 60
"""Longer than the usual time between loads, during which even a busy run is silent."""
_MOST_PATIENCE_S = 24 * 3600
_GAPS_OF_PATIENCE = 3
_RECENT_POINTS = 1000


def note_clock(row: RunRow, training: Training, ended_at: float | None) -> None:
    """Set the row's `last_seen_at`, `stalls_at` and `eta` from the log's timestamps, unless it was seen later.

    `ended_at` is the time of the last point, in seconds since 1970. A log without timestamps changes nothing.
    """
    if ended_at is None or (timed := longest_timed(training)) is None:
        return
    # A clock in local time can be hours ahead, and nothing was logged after its file was written.
    seen = min(ended_at, row.modified_at / 1e6) if row.modified_at else ended_at
    if (row.last_seen_at or -math.inf) > (microseconds(seen) or 0):
        return
    if row.status == "finished":
        _set_times(row, seen, 0, None)
        return
    gaps, steps = np.diff(timed.wall_time[-_RECENT_POINTS:]), np.diff(timed.step[-_RECENT_POINTS:])
    usual = without_pauses(gaps)
    pace = float(gaps[usual].sum() / steps[usual].sum()) if usual.any() else None
    _set_times(row, seen, float(gaps[usual].max(initial=0)), pace)


def note_growth(row: RunRow, before: RunRow) -> None:
    """Set the row's `last_seen_at`, `stalls_at` and `eta` from its log's modification time, if the run has advanced.

    `before` is the run's row from the previous load. A newer modification time without new steps or points changes
    nothing.
    """
    steps = (row.last_step or 0) - (before.last_step or 0)
    if not row.modified_at or not before.modified_at or row.modified_at <= before.modified_at:
        return
    if (steps <= 0 and row.points <= before.points) or row.source_key != before.source_key:
        return
    seen, gap = row.modified_at / 1e6, (row.modified_at - before.modified_at) / 1e6
    if row.last_seen_at and row.stalls_at and row.last_seen_at != before.last_seen_at:
        # `note_clock` has just set these times, but perhaps in another time zone, so shift them to the file's time.
        shift = row.modified_at - row.last_seen_at
        row.last_seen_at, row.stalls_at, row.eta = row.modified_at, row.stalls_at + shift, row.eta and row.eta + shift
    elif row.runtime_s and row.last_step:
        pace = row.runtime_s / row.last_step
        _set_times(row, seen, min(gap, pace * steps) if steps > 0 else gap, pace)
    else:
        _set_times(row, seen, gap, gap / steps if steps > 0 else _pace(before))


def _pace(row: RunRow) -> float | None:
    left = (row.max_steps or 0) - (row.last_step or 0)
    return (row.eta - row.last_seen_at) / 1e6 / left if row.eta and row.last_seen_at and left > 0 else None


def _set_times(row: RunRow, seen: float, gap: float, pace: float | None) -> None:
    """Set the row's `last_seen_at`, `stalls_at` and `eta` for a run last seen at `seen`, in seconds since 1970.

    `gap` is the longest usual interval between points, and `pace` the seconds per step.
    """
    patience = min(max(_GAPS_OF_PATIENCE * gap, _LEAST_PATIENCE_S), max(gap, _MOST_PATIENCE_S))
    left = (row.max_steps or 0) - (row.last_step or 0)
    row.last_seen_at, row.stalls_at = microseconds(seen), microseconds(seen + patience)
    row.eta = microseconds(seen + pace * left) if pace and left > 0 else None
