"""Classify a log's columns as axes, metrics, configuration or text."""

from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from runlake.pipelines.extract.log import Log, Series
from runlake.pipelines.model.arrays import Floats, indices_by_label, stretch_starts, take_rows, to_dense
from runlake.pipelines.model.behaviour import is_counter
from runlake.pipelines.model.vocabulary import NAME_KEYS, PROCESS_KEYS, VALUE_KEYS, is_metric, role, snake
from runlake.pipelines.normalize.axes import clock
from runlake.pipelines.normalize.axes.counters import Counting, is_running_total, take_counters
from runlake.pipelines.normalize.axes.durations import read_durations
from runlake.pipelines.normalize.log_table import LogTable
from runlake.pipelines.normalize.texts import as_strings, first_text, read_counter, to_labels


@dataclass
class ClassifiedColumns:
    table: LogTable
    counting: Counting
    """Where the table's steps come from."""
    config: list[Series] = field(default_factory=list)
    texts: dict[str, pa.Array] = field(default_factory=dict)


def classify_columns(log: Log) -> ClassifiedColumns:
    numbers = [column for column in log.numbers if len(column.rows)]
    texts = {key: as_strings(cells) for key, cells in log.texts.items() if cells.null_count < len(cells)}
    _widen_long_table(log, numbers, texts)
    table = LogTable(np.arange(log.entries), [])
    table.wall_time = log.wall_time if log.wall_time is not None else _take_clock(log, numbers, texts)
    numbers += _numbers_in_texts(log, texts)
    counting = take_counters(log, numbers, table)
    columns = ClassifiedColumns(table, counting, texts=texts)
    for column in numbers:
        planned = role(column.key).kind in ("planned_steps", "planned_epochs") and not is_running_total(column)
        planned |= snake(column.key) == "epochs" and len(stretch_starts(column.values)) == 1
        configured = role(column.key).kind == "config"
        if planned or configured or column.key in PROCESS_KEYS:
            columns.config.append(column)
            # A schedule can change the configuration as training goes, and then it is a curve as well.
            if not configured or not _changes_within_runs(column, table):
                continue
        table.series.append(column)
    return columns


def _changes_within_runs(column: Series, table: LogTable) -> bool:
    """Return whether a column changes within a run. Where the counter goes back, another run is taken to begin."""
    changed = stretch_starts(column.values)[1:]
    counter = table.epoch if table.counter is None else table.counter
    if counter is None:
        return len(changed) > 0
    return not (counter[column.rows[changed]] < counter[column.rows[changed - 1]]).all()


def _widen_long_table(log: Log, numbers: list[Series], texts: dict[str, pa.Array]) -> None:
    """Pivot a long table in place: replace its name and value columns with one series for each name."""
    keys = [key for key in texts if snake(key).rpartition("_")[2] in NAME_KEYS and key != log.file.settings.group]
    value = next((column for column in numbers if keys and snake(column.key) in VALUE_KEYS), None)
    if value is None:
        return
    for key in keys:
        names = to_labels(texts[key])
        if names is None or not (snake(key) in ("metric", "tag") or any(map(is_metric, names.values))):
            continue
        numbers[:] = [column for column in numbers if column is not value and not _is_row_index(column)]
        numbers += [
            Series(names.values[code - 1] if code else value.key, value.rows[which], value.values[which], value.split)
            for code, which in indices_by_label(names.codes[value.rows] + 1)
        ]
        del texts[key]
        return


def _is_row_index(column: Series) -> bool:
    """Return whether a column of a long table only numbers the points of each metric."""
    return snake(column.key) in ("idx", "index") and is_counter(column.values)


def _numbers_in_texts(log: Log, texts: dict[str, pa.Array]) -> list[Series]:
    """Remove counters such as `5/100`, and durations, from `texts`, and return them as numeric series."""
    columns = []
    for key, cells in list(texts.items()):
        named = log.file.settings.step
        kind = role(key).kind or ("step" if named and snake(key) == snake(named) else "")
        if kind in ("step", "epoch", "batch"):
            values, totals = read_counter(cells)
            if kind != "batch":
                columns.append(_sparse_series("max_epochs" if kind == "epoch" else "max_steps", totals))
        elif (seconds := read_durations(key, cells)) is not None:
            values = seconds
        else:
            continue
        if not np.isnan(values).all():
            columns.append(_sparse_series(key, values))
            del texts[key]
            if kind != "step":
                _reject_unread(log, key, cells, values, "text among numbers")
    return [column for column in columns if len(column.rows)]


def _sparse_series(key: str, values: Floats) -> Series:
    """Build a series from one value for each entry, leaving out the NaNs."""
    rows = np.flatnonzero(~np.isnan(values))
    return Series(key, rows, take_rows(values, rows))


def _reject_unread(log: Log, key: str, cells: pa.Array, values: Floats, reason: str) -> None:
    """Reject the cells that hold text but were parsed to NaN."""
    log.reject(np.flatnonzero(np.isnan(values) & cells.is_valid().to_numpy(zero_copy_only=False)), reason, key=key)


def _take_clock(log: Log, numbers: list[Series], texts: dict[str, pa.Array]) -> Floats | None:
    """Remove the date columns from `numbers` and `texts`, and return each entry's time, or None if there is none.

    A numeric column is preferred, because it does not depend on a time zone.
    """
    dated = [key for key, cells in texts.items() if role(key).kind == "clock" and clock.is_date(first_text(cells))]
    dated.sort(key=lambda key: role(key).rank)
    clocks = [item for item in numbers if role(item.key).kind == "clock" and item.key != log.file.settings.step]
    for column in sorted(clocks, key=lambda item: role(item.key)):
        if (seconds := clock.clock_from_numbers(column.key, column.values)) is not None:
            numbers[:] = [other for other in numbers if other is not column]
            for key in dated:
                del texts[key]
            return to_dense(column.rows, seconds, log.entries)
    # Under any other name, a date must have its time of day to be taken for the clock.
    dated += [key for key, cells in texts.items() if _is_unnamed_clock(key, cells)]
    return _read_dates(log, dated[0], texts) if dated else None


def _is_unnamed_clock(key: str, cells: pa.Array) -> bool:
    first = first_text(cells)
    return not role(key).kind and ":" in first and clock.is_date(first) and pc.count_distinct(cells).as_py() > 1


def _read_dates(log: Log, key: str, texts: dict[str, pa.Array]) -> Floats | None:
    """Remove the date column `key` from `texts` and parse it, together with a separate time-of-day column if any.

    Return seconds since 1970, or None, with a reject, if either the day or the month may come first.
    """
    cells = texts.pop(key)
    for other in texts:
        if role(other).kind == "clock" and clock.is_time_of_day(first_text(texts[other])):
            if ":" not in first_text(cells):
                cells = pc.binary_join_element_wise(cells.cast(pa.string()), texts.pop(other).cast(pa.string()), " ")
            break
    try:
        seconds = clock.clock_from_texts(cells)
    except clock.AmbiguousDates:
        reason = "ambiguous dates: the day or the month may come first. Write them as year-month-day."
        log.file.reject(reason, key=key, raw=first_text(cells), count=len(cells) - cells.null_count, fault=False)
        return None
    _reject_unread(log, key, cells, seconds, "not a date")
    return seconds
