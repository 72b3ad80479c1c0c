"""Classifies a column of numbers by how its values move, whatever its name and the format that it came from."""

from typing import Literal

import numpy as np

from runlake.pipelines.model.arrays import Floats

Behaviour = Literal["constant", "counter", "restarting counter", "clock", "measurement"]

_UNIX_SECONDS = (1e9, 1e10)
_LEAST_NESTED = 4
_LEAST_CLOCK_TICKS = 4
_TURN_DISTANCE = 0.6


def behaviour_of(values: Floats) -> Behaviour:
    """Classify a column. A counter may repeat a value, as an epoch does on the lines of its batches."""
    values = values[np.isfinite(values)]
    with np.errstate(over="ignore", invalid="ignore"):
        moves = np.diff(values)
        values, moves = values[np.append(True, moves != 0)[: len(values)]], moves[moves != 0]
        if not len(moves):
            return "constant"
        falls, is_whole = moves < 0, bool((values == np.floor(values)).all()) and values.min() >= 0
        if falls.any():
            return "restarting counter" if is_whole and _restarts(moves) else "measurement"
        if _UNIX_SECONDS[0] < values[0] and values[-1] < _UNIX_SECONDS[1]:
            return "clock"
        if is_whole:
            return "counter"
        # A score that only rises levels off, whereas elapsed time keeps its pace.
        is_steady = len(moves) >= _LEAST_CLOCK_TICKS and moves.max() < 1.5 * moves.min()
        return "clock" if is_steady else "measurement"


def counts(values: Floats) -> bool:
    """Tell whether a column is a counter, with or without restarts."""
    return behaviour_of(values) in ("counter", "restarting counter")


def counts_within(values: Floats, outer: Floats) -> bool:
    """Tell whether a column is an inner counter: `outer` stands still on most rows, and the column rises on those."""
    within = np.diff(outer) == 0
    is_nested = 2 * np.count_nonzero(within) >= max(len(within), _LEAST_NESTED)
    return bool(is_nested and (np.diff(values)[within] > 0).all()) and counts(values)


def takes_turns(values: Floats, series: int) -> bool:
    """Tell whether a column interleaves this many series: values are far nearer to those of their own turn."""
    if len(values) < 2 * series:
        return False
    with np.errstate(over="ignore", invalid="ignore"):
        own, next_to = np.abs(values[series:] - values[:-series]), np.abs(np.diff(values))
        return bool(np.median(own) < _TURN_DISTANCE * np.median(next_to))


def _restarts(moves: Floats) -> bool:
    """Tell whether a column mostly rises by one stride, or rises far more often than it falls."""
    rises = moves[moves > 0]
    if 2 * len(rises) < len(moves):
        return False
    commonest = np.unique(rises, return_counts=True)[1].max()
    return bool(2 * commonest > len(rises) or 5 * len(rises) >= 4 * len(moves))
