"""Read the cells of one sheet, which people arrange by hand: tables side by side, with notes beside them."""

import csv
import io
from collections import Counter

from runlake.pipelines.extract.errors import NotALog
from runlake.pipelines.extract.file import File
from runlake.pipelines.extract.formats.csv.layout import SAMPLE_ROWS, count_known_names, is_step, trimmed
from runlake.pipelines.extract.formats.tables import cells
from runlake.pipelines.extract.log import Log

MAX_CELLS = 10_000_000

Grid = list[list[str]]


def read_sheet(file: File, rows: Grid) -> list[Log]:
    """Return the logs of all tables in a sheet.

    From the second table on, a log's `part`, its id within the file, begins with the table's number.
    """
    logs: list[Log] = []
    skipped: list[NotALog] = []
    for number, columns in enumerate(_tables(file, rows), 1):
        table = [trimmed(row[columns]) for row in rows]
        notes = _take_notes(file, table)
        try:
            found = cells.read_text(file, _as_text(table))
        except NotALog as error:
            skipped.append(error)
            continue
        for log in found:
            log.part = "/".join(filter(None, (str(number) if number > 1 else "", log.part)))
        for line in notes:
            file.reject("cells beside the table, under no name", line=line, fault=False)
        logs += found
    if not logs:
        raise skipped[0]
    for reason in skipped:
        file.reject(f"a table that did not load: {reason}", fault=False)
    return logs


def _tables(file: File, rows: Grid) -> list[slice]:
    """Return the column range of each table.

    A new table begins after a blank column, if it has its own step or epoch.
    """
    filled = {index for row in rows for index, cell in enumerate(row) if cell}
    starts = sorted(index for index in filled if index - 1 not in filled)
    counted = [
        start
        for start, end in zip(starts, [*starts[1:], None], strict=True)
        if any(is_step(cell, file.settings) for row in rows[:SAMPLE_ROWS] for cell in row[start:end])
    ]
    starts = [starts[0], *counted[1:]]
    return [slice(start, end) for start, end in zip(starts, [*starts[1:], None], strict=True)]


def _take_notes(file: File, table: Grid) -> list[int]:
    """Remove the scattered cells to the right of the header, and return their row numbers.

    In a text file such a row has too many cells and is set aside. In a sheet each cell's column is certain.
    """
    header = max(table[:SAMPLE_ROWS], key=lambda row: count_known_names(row, file.settings))
    if not count_known_names(header, file.settings):
        return []
    # A later training may repeat the header with more columns.
    named = max(len(row) for row in table if row[:2] == header[:2])
    filled = Counter(index for row in table for index in range(named, len(row)) if row[index])
    width = max((index + 1 for index, count in filled.items() if 2 * count > len(table)), default=named)
    lines = [line for line, row in enumerate(table, 1) if len(row) > width]
    for line in lines:
        del table[line - 1][width:]
    return lines


def _as_text(table: Grid) -> bytes:
    """Write a line for each row of the sheet, so that line numbers in `rejects` are row numbers."""
    width = max(map(len, table))
    cells.check_size(width * sum(map(any, table)), MAX_CELLS)
    text = io.StringIO()
    padded = (row + [""] * (width - len(row)) if any(row) else [] for row in table)
    csv.writer(text, lineterminator="\n").writerows(padded)
    return text.getvalue().encode(errors="replace")
