"""Turn steps that restart with each epoch into a running count, in a log that has no epoch column.

A *pass* is the stretch between two restarts of a key's step. The values show whether it is an epoch or a new training.
"""

import numpy as np

from runlake.pipelines.extract.log import Log
from runlake.pipelines.model.arrays import Floats, Ints, Mask, fall_indices, noise_about_trend, rises, take_rows
from runlake.pipelines.model.vocabulary import comparison_rank
from runlake.pipelines.normalize.log_table import LogTable

_FEWEST_EPOCHS = 3
"""Two passes could also be two stages of fine-tuning, unless another key's step keeps rising through both."""
_FEWEST_BATCHES = 3


def count_on_through_epochs(table: LogTable, log: Log) -> None:
    """Replace `table.step` with a running count for each key whose step restarts while the training continues."""
    restarting = [rows for rows in table.row_sets() if not rises(take_rows(table.step, rows))]
    if not restarting or log.cumulative or log.purges:
        return
    main = table.main_series().rows
    rising = [rows for rows in table.row_sets() if len(rows) > 1 and rises(table.step[rows])]
    file = np.zeros(len(table), np.int64) if log.entry_files is None else log.entry_files[1][table.entry]
    logged, counted = table.step, table.step.copy()
    for rows in sorted(restarting, key=lambda rows: rows is not main):
        if (counted[rows] != logged[rows]).any():
            continue
        epoch_starts = _possible_epoch_starts(logged[rows], file[rows])
        if rows is main:
            epoch_starts = _where_values_carry_on(
                table, rows, epoch_starts, any(_spans(other, rows[epoch_starts]) for other in rising)
            )
        else:
            epoch_starts = epoch_starts[
                _training_went_on(counted[main], np.searchsorted(main, rows[np.append(0, epoch_starts)], "right"))
            ]
        counted[rows] = _running_steps(logged[rows], epoch_starts)
    if (counted != logged).any():
        log.file.repaired("steps that restart each epoch counted on")
        table.step = counted


def _possible_epoch_starts(steps: Ints, file: Ints) -> Ints:
    """Return the indices at which the step returns to its first value, after a pass of several batches.

    `file` is each step's file. A restart in a new file does not count, since that is a new process and not a new epoch.
    """
    falls = fall_indices(steps)
    is_long = np.diff(falls, prepend=0) >= _FEWEST_BATCHES
    epoch_starts: Ints = falls[is_long & (steps[falls] == steps[0]) & (file[falls] == file[falls - 1])]
    return epoch_starts


def _spans(rows: Ints, entries: Ints) -> bool:
    """Return whether `rows` begin before the first of `entries`, and end after the last."""
    return bool(len(entries) and rows[0] < entries[0] and rows[-1] > entries[-1])


def _training_went_on(main_steps: Ints, main_counts: Ints) -> Mask:
    """Mark, for each pass of a key but the first, whether the main series advanced without a fall since the last.

    A pass is a stretch between two restarts of the key's step. The main series is `LogTable.main_series`, and
    `main_counts` is the number of points that it had at the start of each pass.
    """
    falls = fall_indices(main_steps)
    # A pass may open just before the main key's first point of a new training.
    fallen = np.searchsorted(falls, main_counts, side="right")
    went_on: Mask = (np.diff(main_counts) > 0) & (np.diff(fallen) == 0)
    return went_on


def _where_values_carry_on(table: LogTable, rows: Ints, epoch_starts: Ints, other_key_goes_on: bool) -> Ints:
    """Keep the `epoch_starts` at which the curve continues from its last values.

    At the start of a new training, the curve returns to its first values instead. `rows` are the curve's entries. One
    such restart is enough if `other_key_goes_on`, which says that another key shows the training to continue.
    """
    series = min((each for each in table.series if each.rows is rows), key=lambda each: comparison_rank(each.label))
    steps, values = table.step[rows], series.values
    falls = fall_indices(steps)
    chains: list[list[int]] = [[]]
    began, possible = 0, set(epoch_starts.tolist())
    for fall in falls.tolist():
        same_length = not chains[-1] or steps[fall - 1] == steps[chains[-1][0] - 1]
        if fall in possible and same_length and _carries_on(values[began:fall], values[fall : fall + _FEWEST_BATCHES]):
            chains[-1].append(fall)
        else:
            chains.append([])
            began = fall
    fewest = 1 if other_key_goes_on else _FEWEST_EPOCHS - 1
    found = np.array([turn for chain in chains if len(chain) >= fewest for turn in chain], np.int64)
    # Among many trainings of one length, a few begin where the one before ended by chance.
    as_long = np.isin(steps[falls - 1], steps[found - 1])
    return found if 2 * len(found) >= np.count_nonzero(as_long) else found[:0]


def _carries_on(before: Floats, after: Floats) -> bool:
    """Return whether `before` moved by more than its noise, and `after` is much nearer to its end than to its start."""
    start, end, now = np.median(before[: len(after)]), np.median(before[-len(after) :]), np.median(after)
    has_learned = abs(start - end) > max(3 * noise_about_trend(before[-100:]), 0.05 * abs(start))
    return bool(has_learned and 2 * abs(now - end) < abs(now - start))


def _running_steps(steps: Ints, epoch_starts: Ints) -> Ints:
    """Return `steps` as a running count across `epoch_starts`. At any other fall the count starts afresh."""
    added = np.zeros(len(steps), np.int64)
    added[epoch_starts] = steps[epoch_starts - 1] + (steps[epoch_starts] == 0)
    total = np.cumsum(added)
    resets = np.append(False, steps[1:] < steps[:-1])
    resets[epoch_starts] = False
    counted: Ints = steps + total - np.maximum.accumulate(np.where(resets, total, 0))
    return counted
