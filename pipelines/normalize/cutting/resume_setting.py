"""Apply the `resume` setting, which overrides how a log is cut into segments."""

from dataclasses import replace

import numpy as np

from runlake.pipelines.extract.log import Log
from runlake.pipelines.model.arrays import same, take_rows
from runlake.pipelines.model.training import Beginning
from runlake.pipelines.normalize.cutting.restarts import cut_at_restarts
from runlake.pipelines.normalize.log_table import LogTable


def cut_into_segments(table: LogTable, log: Log) -> list[tuple[Beginning, LogTable]]:
    """Cut a table into segments as `cut_at_restarts` does, unless the file has a `resume` setting.

    With `resume = true`, steps that start over continue the count. With `false`, each restart begins a new training.
    """
    resume = log.file.settings.resume if log.has_free_columns else None
    if resume is None:
        return cut_at_restarts(table, log)
    parts = [part for _, part in cut_at_restarts(table, log if resume else replace(log, purges=[]))]
    if resume:
        _shift_restarted_parts(table, parts)
        return cut_at_restarts(table, replace(log, purges=[]))
    pieces = [piece for part in parts for piece in _cut_at_repeats(part)]
    return [("new training" if number else "log", piece) for number, piece in enumerate(pieces)]


def _shift_restarted_parts(table: LogTable, parts: list[LogTable]) -> None:
    """Shift the steps and epochs of each part that starts over, in `table`, so that it follows the part before it.

    `parts` are the consecutive stretches into which `table` was cut.
    """
    table.step, table.attempt, table.abandoned = table.step.copy(), None, None
    table.epoch = None if table.epoch is None else table.epoch.copy()
    first, offset, reached, epochs = parts[0].step[parts[0].main_series().rows[0]], 0, -1, 0.0
    for part in parts:
        rows = np.searchsorted(table.entry, part.entry)
        if reached >= 0 and part.step.min() <= max(first, 1):
            offset = reached + (part.step.min() == 0)
            if table.epoch is not None and (known := table.epoch[: rows[0]][np.isfinite(table.epoch[: rows[0]])]).size:
                epochs = known.max() + (np.fmin.reduce(table.epoch[rows]) == 0)
        table.step[rows] += offset
        reached = max(reached, table.step[rows].max())
        if table.epoch is not None:
            table.epoch[rows] += epochs


def _cut_at_repeats(table: LogTable) -> list[LogTable]:
    """Cut wherever `table.main_series()` goes back in step, or has a new value at the same step."""
    main = table.main_series()
    moves = np.diff(take_rows(table.step, main.rows))
    starts = main.rows[1:][(moves < 0) | ((moves == 0) & ~same(main.values[1:], main.values[:-1]))]
    table.attempt = table.abandoned = None
    return table.cut_before(starts)
