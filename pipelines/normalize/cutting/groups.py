"""Find the columns, such as a seed or a model's name, that tell apart several runs in one log."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from runlake.pipelines.extract.log import Series
from runlake.pipelines.model.arrays import Floats, Ints, rises, take_rows
from runlake.pipelines.model.vocabulary import PROCESS_KEYS, role
from runlake.pipelines.normalize.axes.counters import key_named_by_setting
from runlake.pipelines.normalize.columns import ClassifiedColumns
from runlake.pipelines.normalize.log_table import LogTable
from runlake.pipelines.normalize.texts import Labels


def take_named_group(columns: ClassifiedColumns, name: str) -> Labels:
    """Remove the column that the `group` setting names from `columns`, and return its values as labels."""
    table = columns.table
    numbers = {item.key: (item.rows, item.values) for item in table.series}
    numbers |= {column.key: (column.rows, column.values) for column in columns.config}
    key = key_named_by_setting("group", name, [*columns.texts, *numbers])
    if key in columns.texts:
        encoded: pa.DictionaryArray = columns.texts.pop(key).fill_null("").dictionary_encode()
        return Labels(encoded.indices.to_numpy().astype(np.int64), encoded.dictionary.to_pylist())
    table.series = [item for item in table.series if item.key != key]
    return _combined([_number_labels(*numbers[key], len(table))])


def take_group(table: LogTable, texts: Mapping[str, Labels]) -> Labels | None:
    """Return a run label for each entry, if the steps repeat and some columns explain that. Otherwise return None.

    The numeric columns that are used are removed from `table.series`.
    """
    numeric: dict[str, list[Series]] = {}
    for series in table.series:
        if role(series.key).kind in ("group", "config") and (series.values == np.floor(series.values)).all():
            numeric.setdefault(series.key, []).append(series)
    measured = [series for series in table.series if series.key not in numeric]
    if not measured or not (texts or numeric):
        return None
    rows = LogTable(table.entry, measured).main_series().rows
    if (position_ids := _repeating_positions(table, rows)) is None:
        return None
    candidates = {key: labels for key, labels in texts.items() if key not in PROCESS_KEYS}
    for key, pieces in numeric.items():
        joined = np.concatenate([item.rows for item in pieces]), np.concatenate([item.values for item in pieces])
        candidates[key] = _number_labels(*joined, len(table))
    chosen = _choose_group_keys(candidates, rows, position_ids)
    if not chosen:
        return None
    table.series = [series for series in table.series if series.key not in chosen]
    return _combined([candidates[key] for key in chosen])


def _number_labels(rows: Ints, values: Floats, entries: int) -> Labels:
    distinct, inverse = np.unique(values, return_inverse=True)
    codes = np.full(entries, -1)
    codes[rows] = inverse
    return Labels(codes, [repr(value).removesuffix(".0") for value in distinct.tolist()])


def _repeating_positions(table: LogTable, rows: Ints) -> Ints | None:
    """Return an id for the position, such as (epoch, step), of each of `rows`, or None if no position repeats."""
    axes = [
        take_rows(axis, rows)
        for axis in (table.step, table.counter, table.epoch, table.cycle)
        if axis is not None and len(axis)
    ]
    if not axes or rises(axes[0]):
        return None
    position_ids = np.zeros(len(rows), np.int64)
    for axis in axes:
        position_ids = _pair_ids(position_ids, np.unique(axis, return_inverse=True)[1])
    return position_ids if position_ids.max() + 1 < len(rows) else None


def _pair_ids(left: Ints, right: Ints) -> Ints:
    """Number the distinct pairs `(left[i], right[i])` from 0, and return each pair's number."""
    return np.unique(left * (right.max() + 2) + right + 1, return_inverse=True)[1]


def _choose_group_keys(candidates: Mapping[str, Labels], rows: Ints, position_ids: Ints) -> list[str]:
    """Return the columns that make the repeated positions of `rows` unique, preferring a single column."""
    named = [key for key in candidates if role(key).kind == "group"]
    named.sort(key=lambda key: role(key).rank)
    usable = {}
    for key in (*named, *(key for key in candidates if key not in named)):
        codes = candidates[key].codes[rows]
        # A column that differs in nearly every row, such as a message, would make any steps unique.
        max_groups = len(rows) if key in named and position_ids.max() < 2 else len(rows) * 2 // 3
        if codes.min() >= 0 and 1 < len(np.unique(codes)) <= max_groups:
            usable[key] = codes
    for key, codes in usable.items():
        if _pair_ids(position_ids, codes).max() + 1 == len(rows):
            return [key]
    chosen, told_apart = [], position_ids
    for key, codes in usable.items():
        if (finer := _pair_ids(told_apart, codes)).max() > told_apart.max():
            chosen.append(key)
            told_apart = finer
    # A seed or fold still tells runs apart when one of them also resumed.
    return chosen if told_apart.max() + 1 == len(rows) else [key for key in chosen if key in named]


def _combined(columns: list[Labels]) -> Labels:
    """Combine several label columns into one, whose values are joined with `/`."""
    codes = np.zeros(len(columns[0].codes), np.int64)
    for column in columns:
        codes = _pair_ids(codes, column.codes)
    firsts = np.unique(codes, return_index=True)[1].tolist()
    values = [
        "/".join(column.values[column.codes[row]] for column in columns if column.codes[row] >= 0) for row in firsts
    ]
    return Labels(codes, values)
