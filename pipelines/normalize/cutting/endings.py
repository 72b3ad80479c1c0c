"""Cut a log where a new training follows an end-of-training entry."""

import numpy as np

from runlake.pipelines.model.arrays import Mask, fall_indices, mask_of
from runlake.pipelines.normalize.log_table import LogTable


def split_at_endings(table: LogTable, summary: Mask | None) -> list[LogTable]:
    """Split a table into the trainings that its end-of-training entries separate.

    `summary` marks those entries in the whole log. There is no cut where the steps continue after such an entry.
    """
    if summary is None:
        return [table]
    return [
        part
        for until_end in _split_after_endings(table, summary[table.entry])
        for part in _split_off_aborted(until_end, summary[until_end.entry])
    ]


def _split_after_endings(table: LogTable, ended: Mask) -> list[LogTable]:
    """Cut after each stretch of `ended` entries that is followed by training at an earlier step or epoch."""
    starts = np.flatnonzero(ended[:-1] & ~ended[1:]) + 1
    if not len(starts):
        return [table]
    # An evaluation of an earlier checkpoint also goes back, but neither training nor another ending follows it.
    # Metrics that are only logged after the ending, on steps of their own, repeat nothing.
    trains, repeats = ended.copy(), np.zeros_like(ended)
    endings_before = np.cumsum(mask_of(starts, len(table)))
    for series in table.series:
        trains[series.rows] |= series.split == "train"
        repeats[series.rows] |= endings_before[series.rows] > endings_before[series.rows].min(initial=len(starts))
    position = table.position()
    goes_back = np.fmin.reduceat(position, starts) < position[starts - 1]
    if table.epoch is not None:
        # With more data, the next training's first entry lies past the last step of this one, but in an earlier epoch.
        reached = np.fmax.reduceat(table.epoch, np.append(0, starts))[:-1]
        goes_back |= np.fmin.reduceat(table.epoch, starts) <= reached - 1
    starts = starts[goes_back & np.logical_or.reduceat(trains, starts) & np.logical_or.reduceat(repeats, starts)]
    return table.cut_before(starts)


def _split_off_aborted(table: LogTable, ended: Mask) -> list[LogTable]:
    """Cut off an aborted attempt that got past the step at which the following, finished attempt ended.

    This is for attempts with no key in common. No single key's step falls then, so `restarts.py` finds no cut.
    """
    position = table.position()
    falls = fall_indices(position)
    if not ended[-1] or not len(falls) or position[falls[-1] - 1] <= position[-1]:
        return [table]
    start = falls[-1]
    if ended[: start + 1].any() or any(rows[0] < start <= rows[-1] for rows in table.row_sets()):
        return [table]
    return table.cut_before(falls[-1:])
