"""Join the logs of one run that lie in several files, such as a folder's event files, into one log."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from runlake.pipelines.extract.log import Log, Series
from runlake.pipelines.model.arrays import Floats, Ints
from runlake.pipelines.model.training import RunMetadata
from runlake.pipelines.model.vocabulary import is_progress
from runlake.pipelines.normalize.siblings.ranks import name_ranks_apart


def concatenate(logs: list[Log], in_order: bool = False) -> Log:
    """Join the entries, params and metadata of `logs`, sorting the logs by start time unless they are `in_order`."""
    if len(logs) == 1:
        return logs[0]
    logs = logs if in_order else sorted(logs, key=lambda log: (_start_time(log), log.file.path))
    filled = name_ranks_apart([log for log in logs if log.entries])
    joined = replace(filled[0]) if len(filled) == 1 else _merge_entries(filled) if filled else replace(logs[0])
    joined.params, joined.metadata = {}, RunMetadata()
    for log in logs:
        joined.params |= log.params
        # How an earlier attempt ended says nothing of a later one.
        if log.entries and log.declared:
            joined.metadata.status = None
        joined.metadata = joined.metadata.updated(log.metadata)
        joined.label = log.label or joined.label
    joined.metadata.started_at = min((log.metadata.started_at for log in logs if log.metadata.started_at), default=None)
    joined.declared = any(log.declared for log in logs)
    return joined


def _start_time(log: Log) -> float:
    if log.wall_time is not None and log.entries and np.isfinite(log.wall_time[0]):
        return float(log.wall_time[0])
    return log.metadata.started_at or log.file.listed.modified


def _merge_entries(logs: list[Log]) -> Log:
    sizes = [log.entries for log in logs]
    starts = np.cumsum([0, *sizes])
    order = _order_written(logs)
    position = np.empty_like(order)
    position[order] = np.arange(len(order))

    def gathered(arrays: list[Ints | None]) -> Ints | None:
        present = [array for array in arrays if array is not None]
        return np.concatenate(present)[order] if len(present) == len(arrays) else None

    joined = replace(logs[0], entries=int(starts[-1]), numbers=[], texts={})
    joined.lines, joined.step = gathered([log.lines for log in logs]), gathered([log.step for log in logs])
    if all(log.counts_one_environment for log in logs):
        own = gathered([None if log.step is None else np.diff(log.step, prepend=0) for log in logs])
        joined.step = None if own is None else np.cumsum(own)
    if any(log.step_unit == "epoch" for log in logs):
        joined.step_unit = "epoch"
    if any(log.wall_time is not None for log in logs):
        joined.wall_time = np.concatenate([_wall_times(log) for log in logs])[order]
    joined.entry_files = [log.file for log in logs], np.repeat(np.arange(len(logs)), sizes)[order]
    joined.purges = sorted(
        (int(position[start + entry]) if entry < log.entries else int(position[start + log.entries - 1]) + 1, step)
        for log, start in zip(logs, starts, strict=False)
        for entry, step in log.purges
    )
    pieces: dict[tuple[str, str | None], list[Series]] = {}
    for log, start in zip(logs, starts, strict=False):
        for column in log.numbers:
            pieces.setdefault((column.key, column.split), []).append(
                replace(column, rows=position[column.rows + start])
            )
    joined.numbers = [_merge_column(columns) for columns in pieces.values()]
    for key in dict.fromkeys(key for log in logs for key in log.texts):
        cells = [
            log.texts[key].cast(pa.string()) if key in log.texts else pa.nulls(log.entries, pa.string()) for log in logs
        ]
        joined.texts[key] = pa.concat_arrays(cells).take(order)
    return joined


def _wall_times(log: Log) -> Floats:
    return np.full(log.entries, np.nan) if log.wall_time is None else log.wall_time


def _order_written(logs: list[Log]) -> Ints:
    """Return the permutation that puts the concatenated entries of `logs` in the order in which they were written.

    Files with different keys, such as training's and validation's, interleave by their clocks. A file with the same
    keys as an earlier one follows all of it: if they overlap in time, they are two trainings. The order within a file
    is kept, even if its clock was set back.
    """
    clocks = [np.fmax.accumulate(_wall_times(log)) for log in logs]
    if not any(log.counts_one_environment for log in logs):
        ends: dict[tuple[str, str | None], float] = {}
        for index, log in enumerate(logs):
            keys = [(column.key, column.split) for column in log.numbers if not is_progress(column.key)]
            clocks[index] = np.maximum(clocks[index], max((ends.get(key, -np.inf) for key in keys), default=-np.inf))
            ends |= dict.fromkeys(keys, float(clocks[index][-1]))
    clock = np.concatenate(clocks)
    return np.arange(len(clock)) if np.isnan(clock).any() else np.argsort(clock, kind="stable")


def _merge_column(columns: list[Series]) -> Series:
    rows = np.concatenate([column.rows for column in columns])
    order = np.argsort(rows, kind="stable")
    return replace(columns[0], rows=rows[order], values=np.concatenate([column.values for column in columns])[order])
