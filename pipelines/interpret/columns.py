"""Sorts a log's columns into axes, metrics, configuration and text."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from runlake.pipelines.interpret import clock
from runlake.pipelines.interpret.durations import read_durations
from runlake.pipelines.interpret.sheet import Series, Sheet, at, spread, stretch_starts
from runlake.pipelines.interpret.texts import first_text, plain, read_counter
from runlake.pipelines.interpret.vocabulary import PROCESS_KEYS, Kind, role, snake
from runlake.pipelines.readers.file import Unreadable
from runlake.pipelines.readers.log import Column, Floats, Log

Counting = Literal["marked", "step", "batch", "none"]


@dataclass
class Columns:
    sheet: Sheet
    counting: Counting
    """What the sheet's counter is."""
    config: list[Column] = field(default_factory=list)
    texts: dict[str, pa.Array] = field(default_factory=dict)


def sort_columns(log: Log) -> Columns:
    numbers = [column for column in log.numbers if len(column.rows)]
    texts = {key: plain(cells) for key, cells in log.texts.items() if cells.null_count < len(cells)}
    sheet = Sheet(np.arange(log.entries), [])
    sheet.wall_time = log.wall_time if log.wall_time is not None else _take_clock(log, numbers, texts)
    numbers += _numbers_in_texts(log, texts)
    counting = _take_counters(log, numbers, sheet)
    columns = Columns(sheet, counting, texts=texts)
    for column in numbers:
        planned = role(column.key).kind in ("planned_steps", "planned_epochs") and not _counts(column)
        configured = role(column.key).kind == "config"
        if planned or configured or column.key in PROCESS_KEYS:
            columns.config.append(column)
            # A schedule can change the configuration as training goes, and then it is a curve as well.
            if not configured or len(stretch_starts(column.values)) == 1:
                continue
        sheet.series.append(Series(column.key, column.name or column.key, column.split, column.rows, column.values))
    return columns


def named_by_setting(setting: str, name: str, keys: list[str]) -> str:
    """The key that a `step` or `group` setting means."""
    for key in (*(key for key in keys if key == name), *(key for key in keys if snake(key) == snake(name))):
        return key
    shown = ", ".join(keys[:20]) + (", ..." if len(keys) > 20 else "")
    raise Unreadable(
        f"the setting `{setting} = {name!r}` names none of its columns ({shown}). "
        "Correct it in runlake.toml, or narrow its glob."
    )


def _numbers_in_texts(log: Log, texts: dict[str, pa.Array]) -> list[Column]:
    """Takes counters such as `5/100`, and durations, out of `texts`."""
    columns = []
    for key, cells in list(texts.items()):
        named = log.file.settings.step
        kind = role(key).kind or ("step" if named and snake(key) == snake(named) else "")
        if kind in ("step", "epoch", "batch"):
            values, totals = read_counter(cells)
            if kind != "batch":
                columns.append(_column("max_epochs" if kind == "epoch" else "max_steps", totals))
        elif (seconds := read_durations(key, cells)) is not None:
            values = seconds
        else:
            continue
        if not np.isnan(values).all():
            columns.append(_column(key, values))
            del texts[key]
            if kind != "step":
                _reject_unread(log, key, cells, values, "text among numbers")
    return [column for column in columns if len(column.rows)]


def _column(key: str, values: Floats) -> Column:
    rows = np.flatnonzero(~np.isnan(values))
    return Column(key, rows, at(values, rows))


def _reject_unread(log: Log, key: str, cells: pa.Array, values: Floats, reason: str) -> None:
    log.reject(np.flatnonzero(np.isnan(values) & cells.is_valid().to_numpy(zero_copy_only=False)), reason, key=key)


def _take_counters(log: Log, numbers: list[Column], sheet: Sheet) -> Counting:
    """Moves the step and epoch columns from `numbers` to the sheet. Counters that are not chosen stay metrics."""
    step = None
    if log.file.settings.step is not None and log.snapshot is None:
        key = named_by_setting("step", log.file.settings.step, [column.key for column in numbers])
        step = next(column for column in numbers if column.key == key)
    chose_epoch = step is not None and role(step.key).kind == "epoch"
    epoch = step if chose_epoch else _best(numbers, "epoch")
    if epoch is not None:
        sheet.epoch = _take(numbers, epoch, log.entries)
    if chose_epoch:
        return "none"
    if step is None and log.step is not None:
        sheet.step = log.step
        numbers[:] = [column for column in numbers if not _repeats_step(column, log)]
        return "marked"
    # `total_steps` is the plan in most logs, and the count so far in some.
    step = step or _best(numbers, "step") or _best([item for item in numbers if _counts(item)], "planned_steps")
    counter = step or (_best(numbers, "batch") if epoch is not None else None)
    if counter is None:
        return "none"
    sheet.counter = _take(numbers, counter, log.entries)
    return "batch" if step is None else "step"


def _best(numbers: list[Column], kind: Kind) -> Column | None:
    candidates = [column for column in numbers if role(column.name or column.key).kind == kind]
    if len(candidates) < 2:
        return candidates[0] if candidates else None
    fullest = max(len(column.rows) for column in candidates)

    def rank(column: Column) -> tuple[bool, bool, int, int]:
        stands_still = len(column.rows) > 2 and column.values.min() == column.values.max()
        return 2 * len(column.rows) <= fullest, stands_still, role(column.name or column.key).rank, len(column.key)

    return min(candidates, key=rank)


def _take(numbers: list[Column], chosen: Column, entries: int) -> Floats:
    """Removes `chosen`, with any column that is the same axis under another split or in other rows."""
    values = spread(chosen.rows, chosen.values, entries)
    kept = []
    for column in numbers:
        if column is chosen:
            continue
        if role(chosen.key).kind and role(column.key) == role(chosen.key):
            known = values[column.rows]
            if (np.isnan(known) | (known == column.values)).all():
                values = values.copy()
                values[column.rows] = column.values
                continue
        kept.append(column)
    numbers[:] = kept
    return values


def _repeats_step(column: Column, log: Log) -> bool:
    if role(column.key).kind != "step" or log.step is None:
        return False
    return np.array_equal(column.values, at(log.step, column.rows))


def _counts(column: Column) -> bool:
    """Whether a column that is named like a plan changes in most rows."""
    if role(column.key).kind not in ("planned_steps", "planned_epochs"):
        return False
    return 2 * (len(stretch_starts(column.values)) - 1) >= len(column.values)


def _take_clock(log: Log, numbers: list[Column], texts: dict[str, pa.Array]) -> Floats | None:
    """Takes the clock columns out of `numbers` and `texts`. Numbers are preferred, because they need no zone."""
    dated = [key for key, cells in texts.items() if role(key).kind == "clock" and clock.is_date(first_text(cells))]
    dated.sort(key=lambda key: role(key).rank)
    clocks = [item for item in numbers if role(item.key).kind == "clock" and item.key != log.file.settings.step]
    for column in sorted(clocks, key=lambda item: role(item.key)):
        if (seconds := clock.clock_from_numbers(column.key, column.values)) is not None:
            numbers[:] = [other for other in numbers if other is not column]
            for key in dated:
                del texts[key]
            return spread(column.rows, seconds, log.entries)
    # Under any other name, a date must have its time of day to be taken for the clock.
    dated += [key for key, cells in texts.items() if _is_unnamed_clock(key, cells)]
    return _read_dates(log, dated[0], texts) if dated else None


def _is_unnamed_clock(key: str, cells: pa.Array) -> bool:
    first = first_text(cells)
    return not role(key).kind and ":" in first and clock.is_date(first) and pc.count_distinct(cells).as_py() > 1


def _read_dates(log: Log, key: str, texts: dict[str, pa.Array]) -> Floats | None:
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
