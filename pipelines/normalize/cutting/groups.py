"""Finds the column that tells apart several runs in one log."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from runlake.pipelines.extract.log import Series
from runlake.pipelines.model.arrays import Floats, Ints, at, rises
from runlake.pipelines.model.vocabulary import PROCESS_KEYS, role
from runlake.pipelines.normalize.axes.counters import named_by_setting
from runlake.pipelines.normalize.columns import ClassifiedColumns
from runlake.pipelines.normalize.log_table import LogTable
from runlake.pipelines.normalize.texts import Labels


def take_named_group(columns: ClassifiedColumns, name: str) -> Labels:
    """Takes the column that the `group` setting names out of `columns`."""
    table = columns.table
    numbers = {item.key: (item.rows, item.values) for item in table.series}
    numbers |= {column.key: (column.rows, column.values) for column in columns.config}
    key = named_by_setting("group", name, [*columns.texts, *numbers])
    if key in columns.texts:
        encoded: pa.DictionaryArray = columns.texts.pop(key).fill_null("").dictionary_encode()
        return Labels(encoded.indices.to_numpy().astype(np.int64), encoded.dictionary.to_pylist())
    table.series = [item for item in table.series if item.key != key]
    return _combined([_number_labels(*numbers[key], len(table))])


def take_group(table: LogTable, texts: Mapping[str, Labels]) -> Labels | None:
    """The runs of a table whose steps repeat, if columns explain that. Numeric ones are taken out of its series."""
    numeric: dict[str, list[Series]] = {}
    for series in table.series:
        if role(series.key).kind in ("group", "config") and (series.values == np.floor(series.values)).all():
            numeric.setdefault(series.key, []).append(series)
    measured = [series for series in table.series if series.key not in numeric]
    if not measured or not (texts or numeric):
        return None
    rows = LogTable(table.entry, measured).main_series().rows
    if (places := _repeating_places(table, rows)) is None:
        return None
    candidates = {key: labels for key, labels in texts.items() if key not in PROCESS_KEYS}
    for key, pieces in numeric.items():
        joined = np.concatenate([item.rows for item in pieces]), np.concatenate([item.values for item in pieces])
        candidates[key] = _number_labels(*joined, len(table))
    chosen = _choose(candidates, rows, places)
    if not chosen:
        return None
    table.series = [series for series in table.series if series.key not in chosen]
    return _combined([candidates[key] for key in chosen])


def _number_labels(rows: Ints, values: Floats, entries: int) -> Labels:
    distinct, inverse = np.unique(values, return_inverse=True)
    codes = np.full(entries, -1)
    codes[rows] = inverse
    return Labels(codes, [repr(value).removesuffix(".0") for value in distinct.tolist()])


def _repeating_places(table: LogTable, rows: Ints) -> Ints | None:
    """A number for each different epoch and step among `rows`, if some occur twice."""
    axes = [
        at(axis, rows)
        for axis in (table.step, table.counter, table.epoch, table.cycle)
        if axis is not None and len(axis)
    ]
    if not axes or rises(axes[0]):
        return None
    places = np.zeros(len(rows), np.int64)
    for axis in axes:
        places = _paired(places, np.unique(axis, return_inverse=True)[1])
    return places if places.max() + 1 < len(rows) else None


def _paired(left: Ints, right: Ints) -> Ints:
    """A number from 0 for each different pair."""
    return np.unique(left * (right.max() + 2) + right + 1, return_inverse=True)[1]


def _choose(candidates: Mapping[str, Labels], rows: Ints, places: Ints) -> list[str]:
    named = [key for key in candidates if role(key).kind == "group"]
    named.sort(key=lambda key: role(key).rank)
    usable = {}
    for key in (*named, *(key for key in candidates if key not in named)):
        codes = candidates[key].codes[rows]
        # A column that differs in nearly every row, such as a message, would make any steps unique.
        most = len(rows) if key in named and places.max() < 2 else len(rows) * 2 // 3
        if codes.min() >= 0 and 1 < len(np.unique(codes)) <= most:
            usable[key] = codes
    for key, codes in usable.items():
        if _paired(places, codes).max() + 1 == len(rows):
            return [key]
    chosen, told_apart = [], places
    for key, codes in usable.items():
        if (finer := _paired(told_apart, codes)).max() > told_apart.max():
            chosen.append(key)
            told_apart = finer
    # A seed or fold still tells runs apart when one of them also resumed.
    return chosen if told_apart.max() + 1 == len(rows) else [key for key in chosen if key in named]


def _combined(columns: list[Labels]) -> Labels:
    codes = np.zeros(len(columns[0].codes), np.int64)
    for column in columns:
        codes = _paired(codes, column.codes)
    firsts = np.unique(codes, return_index=True)[1].tolist()
    values = [
        "/".join(column.values[column.codes[row]] for column in columns if column.codes[row] >= 0) for row in firsts
    ]
    return Labels(codes, values)
