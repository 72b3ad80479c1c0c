"""Counts on the steps that start over with each epoch, in a log that does not say which epoch it is."""

import numpy as np

from runlake.pipelines.extract.log import Log
from runlake.pipelines.model.arrays import Floats, Ints, Mask, at, noise_about_trend, rises
from runlake.pipelines.model.vocabulary import comparison_rank
from runlake.pipelines.normalize.log_table import LogTable

_FEWEST_EPOCHS = 3
"""Two passes may as well be two stages of fine-tuning, unless another key counts on through both."""
_FEWEST_BATCHES = 3


def count_on_through_epochs(table: LogTable, log: Log) -> None:
    """Give a running count to each key whose step restarts while the training goes on."""
    restarting = [rows for rows in table.row_sets() if not rises(at(table.step, rows))]
    if not restarting or log.cumulative or log.purges:
        return
    main = table.main_series().rows
    rising = [rows for rows in table.row_sets() if len(rows) > 1 and rises(table.step[rows])]
    file = np.zeros(len(table), np.int64) if log.shares is None else log.shares[1][table.entry]
    logged, counted = table.step, table.step.copy()
    for rows in sorted(restarting, key=lambda rows: rows is not main):
        if (counted[rows] != logged[rows]).any():
            continue
        turns = _turns(logged[rows], file[rows])
        if rows is main:
            turns = _where_values_carry_on(table, rows, turns, any(_spans(other, rows[turns]) for other in rising))
        else:
            turns = turns[_training_went_on(counted[main], np.searchsorted(main, rows[np.append(0, turns)], "right"))]
        counted[rows] = _running(logged[rows], turns)
    if (counted != logged).any():
        log.file.repaired("steps that restart each epoch counted on")
        table.step = counted


def _turns(steps: Ints, file: Ints) -> Ints:
    """Where the step starts over after a pass of several batches. A new file is a new process, not a new epoch."""
    falls = np.flatnonzero(steps[1:] < steps[:-1]) + 1
    is_long = np.diff(falls, prepend=0) >= _FEWEST_BATCHES
    turns: Ints = falls[is_long & (steps[falls] == steps[0]) & (file[falls] == file[falls - 1])]
    return turns


def _spans(rows: Ints, entries: Ints) -> bool:
    return bool(len(entries) and rows[0] < entries[0] and rows[-1] > entries[-1])


def _training_went_on(main_steps: Ints, logged: Ints) -> Mask:
    """Whether the main key advanced, and never fell, from each pass to the next. `logged` counts its points so far."""
    falls = np.flatnonzero(main_steps[1:] < main_steps[:-1]) + 1
    # A pass may open just before the main key's first point of a new training.
    fallen = np.searchsorted(falls, logged, side="right")
    went_on: Mask = (np.diff(logged) > 0) & (np.diff(fallen) == 0)
    return went_on


def _where_values_carry_on(table: LogTable, rows: Ints, turns: Ints, other_key_goes_on: bool) -> Ints:
    """The turns at which the curve goes on from where it was. A new training goes back to where it began."""
    series = min((each for each in table.series if each.rows is rows), key=lambda each: comparison_rank(each.label))
    steps, values = table.step[rows], series.values
    falls = np.flatnonzero(steps[1:] < steps[:-1]) + 1
    chains: list[list[int]] = [[]]
    began, possible = 0, set(turns.tolist())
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
    start, end, now = np.median(before[: len(after)]), np.median(before[-len(after) :]), np.median(after)
    has_learned = abs(start - end) > max(3 * noise_about_trend(before[-100:]), 0.05 * abs(start))
    return bool(has_learned and 2 * abs(now - end) < abs(now - start))


def _running(steps: Ints, turns: Ints) -> Ints:
    """At each turn, counts on from the step before. Any other fall begins a count of its own."""
    added = np.zeros(len(steps), np.int64)
    added[turns] = steps[turns - 1] + (steps[turns] == 0)
    total = np.cumsum(added)
    resets = np.append(False, steps[1:] < steps[:-1])
    resets[turns] = False
    counted: Ints = steps + total - np.maximum.accumulate(np.where(resets, total, 0))
    return counted
