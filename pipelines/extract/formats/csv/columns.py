"""Gather a table's columns, block by block, into one log."""

import itertools
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from runlake.pipelines.extract.errors import TooManyMetrics, Unreadable
from runlake.pipelines.extract.file import File
from runlake.pipelines.extract.formats.csv.layout import is_measure, is_step
from runlake.pipelines.extract.formats.csv.writers import holds_samples
from runlake.pipelines.extract.limits import MAX_METRICS
from runlake.pipelines.extract.log import Log, Series
from runlake.pipelines.extract.parsers.cells import AMBIGUITY, AMBIGUOUS, add_cells, as_mask, decimal_mark, matching
from runlake.pipelines.model.arrays import Floats, Ints, rises

Lines = Ints | range
"""Line numbers, ascending. A block in which every line is a row uses a range, which costs no memory."""


def check_width(columns: int) -> None:
    # The slack is for axes and text, which are not metrics. The exact limit is applied once they are known.
    if columns > MAX_METRICS + 100:
        raise TooManyMetrics


class ColumnBuilder:
    """Collects a table's cells by line number. `as_log` then makes one entry of each line that was a row."""

    def __init__(self, file: File, decimal: str | None) -> None:
        self.file = file
        self.decimal = decimal
        self.texts: dict[str, list[tuple[Ints, pa.Array]]] = defaultdict(list)
        """Cells of the keys that are not yet known to hold numbers."""
        self._numbers: dict[str, list[tuple[Lines, Floats]]] = defaultdict(list)
        self._rows: list[Lines] = []
        self._order: dict[str, None] = {}

    def add(self, lines: Lines, columns: Sequence[tuple[str, pa.Array | Floats]]) -> None:
        """Add rows, given as columns of floats or of text."""
        self._rows.append(lines)
        for key, cells in columns:
            self._order[key] = None
            if isinstance(cells, np.ndarray):
                self._numbers[key].append((lines, cells))
            elif cells.type != pa.float64():
                self._add_text(key, _as_array(lines), cells)
            elif not cells.null_count:
                self._numbers[key].append((lines, cells.to_numpy()))
            elif cells.null_count < len(cells):
                self._numbers[key].append((_as_array(lines)[as_mask(cells.is_valid())], cells.drop_null().to_numpy()))
        check_width(len(self._order))

    def as_log(self) -> Log:
        lines = _joined(self._rows)
        log = Log(self.file, len(lines), lines=lines if len(self._rows) == 1 or rises(lines) else np.sort(lines))
        every_row = np.arange(log.entries)
        texts = {key: _in_order(parts) for key, parts in self.texts.items()}
        self._settle_decimal(texts)
        for key in self._order:
            if key in texts:
                self._add_remaining(log, key, *texts.pop(key))
            if parts := self._numbers.pop(key, None):
                log.numbers.append(_column(key, parts, log, every_row))
        log.numbers += [_column(key, parts, log, every_row) for key, parts in self._numbers.items()]
        return log

    def _add_text(self, key: str, lines: Ints, cells: pa.Array) -> None:
        if key in self._numbers and self.decimal:
            self._parse(key, lines, cells)
        else:
            self.texts[key].append((lines, cells))

    def _parse(self, key: str, lines: Ints, cells: pa.Array) -> None:
        part = Log(self.file, len(lines), lines=lines)
        add_cells(part, key, np.arange(len(lines)), cells, self.decimal, numeric=True)
        for column in part.numbers:
            self._numbers[column.key].append((lines[column.rows], column.values))

    def _add_remaining(self, log: Log, key: str, lines: Ints, cells: pa.Array) -> None:
        if holds_samples(key):
            self.file.reject("a column of per-episode lists", key=key, count=len(cells), fault=False)
            return
        # However many cells of a loss column are faulty, the valid ones are its points.
        named = is_measure(key) or is_step(key, self.file.settings)
        if key in self._numbers or (named and matching(cells, r"^ *-?[0-9]+(\.[0-9]+)? *$").any()):
            self._parse(key, lines, cells)
        else:
            assert log.lines is not None
            add_cells(log, key, np.searchsorted(log.lines, lines), cells, self.decimal)

    def _settle_decimal(self, texts: dict[str, tuple[Ints, pa.Array]]) -> None:
        """Decide the table's decimal mark if it is still unknown. Raise `Unreadable` if a cell stays ambiguous."""
        if self.decimal or not texts:
            return
        self.decimal = decimal_mark(cells for _, cells in texts.values())
        if self.decimal:
            return
        # Only a value with more than three decimals proves the point: `1.234` could have a thousands separator.
        if any((np.round(values, 3) != values).any() for parts in self._numbers.values() for _, values in parts):
            self.decimal = "."
            return
        for key, (lines, cells) in texts.items():
            if len(found := np.flatnonzero(matching(cells, AMBIGUOUS))):
                cell = cells[int(found[0])].as_py()
                raise Unreadable(f"line {lines[found[0]]} has {cell} under {key}, and {AMBIGUITY}.")


def _as_array(lines: Lines) -> Ints:
    return np.arange(lines.start, lines.stop) if isinstance(lines, range) else lines


def _joined(parts: Sequence[Lines]) -> Ints:
    if len(parts) == 1:
        return _as_array(parts[0])
    joined = np.empty(sum(map(len, parts)), np.int64)
    end = 0
    for part in parts:
        joined[end : end + len(part)] = _as_array(part)
        end += len(part)
    return joined


def _in_order(parts: list[tuple[Ints, pa.Array]]) -> tuple[Ints, pa.Array]:
    lines = _joined([lines for lines, _ in parts])
    large = sum(cells.nbytes for _, cells in parts) >= 1 << 30
    cells = pa.concat_arrays([cells.cast(pa.large_string()) if large else cells for _, cells in parts])
    return (lines, cells) if rises(lines) else (np.sort(lines), cells.take(np.argsort(lines)))


def _column(key: str, parts: list[tuple[Lines, Floats]], log: Log, every_row: Ints) -> Series:
    values = parts[0][1] if len(parts) == 1 else np.concatenate([values for _, values in parts])
    places = [lines for lines, _ in parts]
    parts.clear()
    in_order = all(earlier[-1] < later[0] for earlier, later in itertools.pairwise(places))
    if in_order and len(values) == log.entries:
        return Series(key, every_row, values)
    lines = _joined(places)
    if not in_order:
        lines, values = np.sort(lines), values[np.argsort(lines)]
    assert log.lines is not None
    unbroken = log.lines[-1] - log.lines[0] == log.entries - 1
    return Series(key, lines - log.lines[0] if unbroken else np.searchsorted(log.lines, lines), values)
