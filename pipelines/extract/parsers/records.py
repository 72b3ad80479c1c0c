"""Gather records, one mapping for each entry of a log, into columns."""

import math
from collections import defaultdict
from collections.abc import Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from runlake.pipelines.extract.errors import TooDeep, TooManyMetrics
from runlake.pipelines.extract.file import File
from runlake.pipelines.extract.limits import MAX_METRICS, MAX_NESTING
from runlake.pipelines.extract.log import Log, Series, share_rows
from runlake.pipelines.extract.parsers import cells, flat_records
from runlake.pipelines.extract.parsers.json_text import check_nesting, valid_unicode
from runlake.pipelines.extract.parsers.literals import MAX_LIST_ITEMS
from runlake.pipelines.model.arrays import Floats, Ints, rises

MAX_TEXT_KEYS = 1000
"""Each text key takes room in every entry, so keys made of ids must not all be kept."""

_NUMBERS = frozenset((float, int, bool))
_NON_FINITE = frozenset(("NaN", "Infinity", "-Infinity"))


class _ColumnChunk(NamedTuple):
    """Some of one key's cells, with the index of the entry that each belongs to."""

    rows: Ints
    cells: Floats | pa.Array


class Records:
    """Builds a `Log` from batches of records, so that only one batch is ever held as Python objects.

    Lists are flattened into `key.0`, `key.1` and so on, except under keys that begin with a prefix in `left_out`.
    """

    def __init__(self, file: File, left_out: Sequence[str] = ()) -> None:
        self._log = Log(file)
        self._left_out = left_out
        self._numbers: dict[str, list[_ColumnChunk]] = defaultdict(list)
        self._strings: dict[str, list[_ColumnChunk]] = defaultdict(list)
        self._lists: dict[str, int] = defaultdict(int)
        self._lines: list[Ints] = []

    def add_flat(self, table: flat_records.FlatRecords, lines: Ints | None = None) -> None:
        first = self._reserve_entries(table.entries, lines)
        for column in table.columns:
            self._numbers[column.key].append(_ColumnChunk(column.rows + first if first else column.rows, column.values))

    def add(self, records: Sequence[Any], lines: Ints | None = None) -> None:
        first = self._reserve_entries(len(records), lines)
        rows = np.arange(first, first + len(records))
        if set(map(type, records)) - {dict}:
            for index, record in enumerate(records):
                if type(record) is not dict:
                    check_nesting(record)
                    line = None if lines is None else int(lines[index])
                    self._log.file.reject("the entry is not an object", line=line, raw=valid_unicode(repr(record)))
            records = [record if type(record) is dict else {} for record in records]
        self._add_objects("", rows, records, depth=1)

    def add_lists(self, lists: dict[str, list[Any]]) -> None:
        """Add entries that are given as one list for each key. A shorter list has no values in the last entries."""
        first = self._reserve_entries(max(map(len, lists.values())), None)
        for key, values in lists.items():
            self._add_cells(valid_unicode(key), np.arange(first, first + len(values)), values, depth=1)

    def log(self) -> Log:
        log = self._log
        log.lines = np.concatenate(self._lines) if self._lines else None
        for key in sorted(self._strings):
            cells.add_cells(log, key, *self._join(key, self._strings.pop(key)), numeric=key in self._numbers)
            if len(log.texts) > MAX_TEXT_KEYS:
                log.file.reject("text, not numbers", key=log.texts.popitem()[0], fault=False)
        for column in log.numbers:
            self._numbers[column.key].append(_ColumnChunk(column.rows, column.values))
        log.numbers = [Series(key, *self._join(key, self._numbers.pop(key))) for key in sorted(self._numbers)]
        for key, count in self._lists.items():
            reason = f"not a list of at most {MAX_LIST_ITEMS} numbers"
            log.file.reject(reason, key=key, count=count, fault=False)
        log.numbers = share_rows(log.numbers)
        return log

    def _reserve_entries(self, entries: int, lines: Ints | None) -> int:
        """Count `entries` more entries, with their line numbers, and return the index of the first."""
        first = self._log.entries
        self._log.entries += entries
        if lines is not None:
            self._lines.append(lines)
        return first

    def _add_objects(self, prefix: str, rows: Ints, objects: Sequence[dict[Any, Any]], depth: int) -> None:
        if depth > MAX_NESTING:
            raise TooDeep
        # A log has few kinds of entry, and entries of one kind turn into columns without a loop over their keys.
        kinds: dict[tuple[Any, ...], list[int]] = defaultdict(list)
        for index, keys in enumerate(map(tuple, objects)):
            kinds[keys].append(index)
        for keys, indexes in kinds.items():
            values = list(chain.from_iterable(map(dict.values, map(objects.__getitem__, indexes))))
            kind_rows = rows[indexes]
            for offset, key in enumerate(keys):
                self._add_cells(prefix + valid_unicode(str(key)), kind_rows, values[offset :: len(keys)], depth)

    def _add_cells(self, key: str, rows: Ints, values: list[Any], depth: int) -> None:
        types = set(map(type, values))
        if types <= _NUMBERS:
            self._numbers[key].append(_ColumnChunk(rows, _floats(values)))
        elif len(types) > 1:
            for kind in sorted(types, key=str):
                chosen = [index for index, value in enumerate(values) if type(value) is kind]
                self._add_cells(key, rows[chosen], [values[index] for index in chosen], depth)
        elif str in types and _NON_FINITE.issuperset(values):
            self._numbers[key].append(_ColumnChunk(rows, _floats(values)))
        elif str in types:
            self._strings[key].append(_ColumnChunk(rows, pa.array(list(map(valid_unicode, values)), pa.string())))
        elif dict in types:
            self._add_objects(key + ".", rows, values, depth + 1)
        elif list in types:
            kept = [] if key.startswith(tuple(self._left_out)) else [i for i, v in enumerate(values) if _can_flatten(v)]
            self._add_objects(key + ".", rows[kept], [dict(enumerate(values[index])) for index in kept], depth + 1)
            if len(kept) < len(values):
                self._lists[key] += len(values) - len(kept)
        if max(len(self._numbers), len(self._strings), len(self._lists)) > MAX_METRICS:
            raise TooManyMetrics

    def _join(self, key: str, chunks: list[_ColumnChunk]) -> _ColumnChunk:
        if len(chunks) == 1:
            return chunks[0]
        concatenate = np.concatenate if isinstance(chunks[0].cells, np.ndarray) else pa.concat_arrays
        rows = np.concatenate([chunk.rows for chunk in chunks])
        joined = concatenate([chunk.cells for chunk in chunks])
        if rises(rows):
            return _ColumnChunk(rows, joined)
        order = np.argsort(rows, kind="stable")
        repeated = np.diff(rows[order], prepend=-1) == 0
        if repeated.any():
            raw = joined[order[repeated]] if isinstance(joined, np.ndarray) else None
            self._log.reject(rows[order[repeated]], "two keys of the entry flatten to this name", key=key, raw=raw)
        return _ColumnChunk(rows[order[~repeated]], joined.take(order[~repeated]))


def _can_flatten(items: list[Any]) -> bool:
    return len(items) <= MAX_LIST_ITEMS and all(
        type(item) is not str or cells.parse_number(item) is not None for item in items
    )


def _floats(numbers: list[Any]) -> Floats:
    try:
        return np.array(numbers, np.float64)
    except OverflowError:
        return np.array([_float(number) for number in numbers])


def _float(number: float) -> float:
    try:
        return float(number)
    except OverflowError:
        return math.inf if number > 0 else -math.inf
