"""Classifies a column of numbers by how its values move, whatever its name and the format that it came from."""

from typing import Literal

import numpy as np

from runlake.pipelines.model.arrays import Floats

Behaviour = Literal["constant", "counter", "restarting counter", "clock", "measurement"]

_UNIX_SECONDS = (1e9, 1e10)
_MIN_NESTED_ROWS = 4
_MIN_CLOCK_TICKS = 4
_MAX_INTERLEAVED_GAP_RATIO = 0.6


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
            return "restarting counter" if is_whole and _is_restarting_counter(moves) else "measurement"
        if _UNIX_SECONDS[0] < values[0] and values[-1] < _UNIX_SECONDS[1]:
            return "clock"
        if is_whole:
            return "counter"
        # A score that only rises levels off, whereas elapsed time keeps its pace.
        is_steady = len(moves) >= _MIN_CLOCK_TICKS and moves.max() < 1.5 * moves.min()
        return "clock" if is_steady else "measurement"


def is_counter(values: Floats) -> bool:
    """Return whether a column is a counter, with or without restarts."""
    return behaviour_of(values) in ("counter", "restarting counter")


def is_nested_counter(values: Floats, outer: Floats) -> bool:
    """Return whether `values` is a counter nested in `outer`, as a batch number is nested in an epoch.

    `outer` must stay the same on most rows, and `values` must rise on all of those rows.
    """
    outer_is_unchanged = np.diff(outer) == 0
    is_nested = 2 * np.count_nonzero(outer_is_unchanged) >= max(len(outer_is_unchanged), _MIN_NESTED_ROWS)
    return bool(is_nested and (np.diff(values)[outer_is_unchanged] > 0).all()) and is_counter(values)


def is_interleaved(values: Floats, series: int) -> bool:
    """Return whether a column interleaves `series` curves, as the losses `2.0, 0.1, 1.9, 0.1` interleave two.

    It does if values that are `series` rows apart are much closer to each other than adjacent values are.
    """
    if len(values) < 2 * series:
        return False
    with np.errstate(over="ignore", invalid="ignore"):
        series_gaps, adjacent_gaps = np.abs(values[series:] - values[:-series]), np.abs(np.diff(values))
        return bool(np.median(series_gaps) < _MAX_INTERLEAVED_GAP_RATIO * np.median(adjacent_gaps))


def _is_restarting_counter(moves: Floats) -> bool:
    """Return whether the non-zero differences `moves` are those of a counter that restarts.

    Such a counter mostly rises by one fixed stride, or rises far more often than it falls.
    """
    rises = moves[moves > 0]
    if 2 * len(rises) < len(moves):
        return False
    commonest = np.unique(rises, return_counts=True)[1].max()
    return bool(2 * commonest > len(rises) or 5 * len(rises) >= 4 * len(moves))
