"""Parse the irregular blocks of a table, classifying each line as a row, a header, padding or a reject."""

import csv
import itertools
import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from runlake.common.redaction import is_secret_name, only_numbers
from runlake.pipelines.extract.file import File
from runlake.pipelines.extract.formats.csv.columns import ColumnBuilder
from runlake.pipelines.extract.formats.csv.header import Header
from runlake.pipelines.extract.formats.csv.layout import (
    ALIGNED,
    BARE_LIST,
    BARS,
    BLANK,
    COMMENT,
    EMPHASIS,
    MARKDOWN,
    RULE,
    Layout,
    count_known_names,
    is_step,
    split,
    trimmed,
)
from runlake.pipelines.extract.formats.csv.short_rows import ShortRows
from runlake.pipelines.extract.parsers.cells import WRAPPED, as_mask, matching
from runlake.pipelines.model.arrays import Ints, Mask

TOTAL = r'(?i)^[ "]*(?:(?:grand |sub)?totals?|sum|mean|average|avg|median|std|min|max|best|overall)\b'

_UNIT = "\x1f"
_HAS_VALUE = (
    rf'(?i)(?:^|{_UNIT})[ "]*'
    rf'(?:[-+\x{{2212}}(\[.,]*\pN|(?:[-+]?(?:nan|inf)|true|false|n/?a)[ "]*(?:{_UNIT}|$))|\([0-9-]'
)
_MAX_HEADERS_TRIED = 1000
_MAX_QUOTED_LINES = 1000
_COUNTED_ROW = rf"(?i)^ *[0-9]{{1,15}}(?:{_UNIT} *(?:[-+]?[0-9]*\.?[0-9]+(?:e[-+]?[0-9]+)?|-?nan|-?inf) *)+$"
_LEAST_RELAUNCHED = 3
_STALE_HEADER = "a training with other columns begins here. They load as `column 2` and so on, until it has a header"


class RowParser:
    """Parses the blocks of one table that Arrow cannot, and adds their rows to `columns`."""

    def __init__(self, file: File, layout: Layout, columns: ColumnBuilder) -> None:
        self.file, self.layout, self.columns = file, layout, columns
        self.header: Header | None = Header.of(layout, file.settings)
        """The current header. None within a Markdown table that is not a log."""
        self._headers: dict[tuple[str, ...], Header] = {tuple(layout.names): self.header}
        self._first = self.header
        self._short = ShortRows(file, layout)
        self.relaunches: list[int] = []
        """The lines at which a training with other columns begins, with no header of its own."""
        self._relaunched_widths: set[int] = set()
        """How many cells the rows of those trainings have."""
        first = layout.column(0)
        self.has_totals = not (first and re.fullmatch(r"[^\d]+", first[0]))
        """Whether a row that begins with a word such as `Total` is a summary, rather than a group of that name."""

    def add(self, block: bytes, first_line: int, *, last: bool) -> None:
        """Add the rows of a block, and reject its lines that fit no header. `last` marks the file's last block."""
        if block.isspace():
            return
        text = pc.split_pattern(pa.array([block.removesuffix(b"\n")], pa.string()), "\n").values
        lines = np.arange(first_line, first_line + len(text))
        if b'"' in block and self.layout.separator not in (MARKDOWN, *ALIGNED):
            text, lines = self._join_quoted(text, lines)
        cut = 0 if block.endswith(b"\n") else lines[-1]
        kept, heads_table = self._content_lines(text)
        text, lines, heads_table = text.filter(kept), lines[kept], heads_table[kept]
        if not len(text):
            return
        delimited = self._with_unit_separators(text, block)
        only_text = ~matching(delimited, _HAS_VALUE)
        cells = pc.split_pattern(delimited, _UNIT)
        widths = pc.list_value_length(cells).to_numpy()
        placed = np.zeros(len(text), bool)
        if self.has_totals and (totals := matching(delimited, TOTAL) & ~only_text).any():
            self._reject(text, lines, totals, "a row of totals", fault=False)
            placed |= totals
        is_quoted = b'"' in block or b"[" in block
        whole = ~placed & ~only_text & ~heads_table
        for header, under in self._sections(text, only_text, heads_table, widths, placed):
            if header is None:
                self._reject(text, lines, under, "a row of a table that is not a log", fault=False)
                placed |= under
                continue
            under &= whole
            unplaced = under.copy()
            if lines[-1] == cut and under[-1] and header.is_cut(cells[-1].as_py(), self.layout):
                under[-1] = False
            for keys, fitting in self._matching_rows(header, under, delimited, widths):
                self._add_rows(keys, cells, lines, np.flatnonzero(fitting), quoted=is_quoted)
                placed |= fitting
            if header.short_keys == header.keys:
                for width, fitting in self._short.find(header.keys, cells, unplaced & ~placed, under & placed):
                    if lines[-1] == cut and fitting[-1]:
                        fitting[-1] = not header.is_cut(cells[-1].as_py(), self.layout, width)
                    self._add_rows(header.keys[:width], cells, lines, np.flatnonzero(fitting), quoted=is_quoted)
                    placed |= fitting
            stray = under & ~placed & (lines != cut)
            for keys, fitting in self._relaunched_rows(header, stray, delimited, widths, lines):
                self._add_rows(keys, cells, lines, np.flatnonzero(fitting), quoted=False)
                placed |= fitting
        placed[-1] |= lines[-1] == cut and self._may_be_cut(only_text[-1], widths[-1])
        if last:
            placed |= self._footer(widths, placed)
        self._reject(text, lines, ~placed & only_text, "a line of text among the rows")
        self._reject(text, lines, ~placed & ~only_text, "the row does not have as many cells as the header")

    def _may_be_cut(self, only_text: bool, width: int) -> bool:
        return only_text or self.header is None or width <= len(self.header.keys)

    def _join_quoted(self, text: pa.Array, lines: Ints) -> tuple[pa.Array, Ints]:
        """Join the lines of each quoted cell. A stray quote joins nothing, so that it cannot swallow rows."""
        odd = np.flatnonzero(pc.count_substring(text, '"').to_numpy() % 2).tolist()
        if len(odd) < 2:
            return text, lines
        records, kept = text.to_pylist(), np.ones(len(text), bool)
        for start, end in itertools.pairwise(odd):
            if kept[start] and end - start < _MAX_QUOTED_LINES:
                record = "\n".join(records[start : end + 1])
                if self._is_record(record):
                    records[start], kept[start + 1 : end + 1] = record, False
        return pa.array(records, pa.string()).filter(kept), lines[kept]

    def _is_record(self, record: str) -> bool:
        try:
            next(csv.reader([record], delimiter=self.layout.separator, skipinitialspace=True, strict=True))
        except csv.Error:
            return False
        return True

    def _content_lines(self, text: pa.Array) -> tuple[Mask, Mask]:
        """Return two masks: the lines that are not padding, comments or prose, and the headers of Markdown tables."""
        rule = matching(text, RULE)
        kept = ~rule & ~matching(text, f"{BLANK}|{COMMENT}")
        heads_table = np.zeros(len(text), bool)
        if self.layout.separator == MARKDOWN:
            barred = matching(text, f"^[ \t]*[{BARS}]")
            kept &= barred
            heads_table[1:-1] = rule[2:] & barred[2:] & ~barred[:-2] & ~rule[:-2]
        return kept, heads_table

    def _with_unit_separators(self, text: pa.Array, block: bytes) -> pa.Array:
        """Return the lines with their separators replaced by `_UNIT`, a character that no cell contains."""
        separator = self.layout.separator
        if separator == MARKDOWN:
            text = pc.replace_substring_regex(text, f"{EMPHASIS}|^[ \t]*[{BARS}]|[{BARS}][ \t]*$", "")
            return pc.replace_substring_regex(text, f"[{BARS}]", _UNIT)
        if b"(" in block or b"[" in block:
            # An f-string writes tensors and lists without the quotes that their commas need.
            bare = pc.replace_substring_regex(pc.replace_substring_regex(text, WRAPPED, r"\1"), BARE_LIST, r'"\1"')
            text = pc.if_else(pc.match_substring(text, '"'), text, bare)
        if separator in ALIGNED:
            return pc.replace_substring_regex(pc.utf8_trim_whitespace(text), ALIGNED[separator], _UNIT)
        if not pc.any(pc.match_substring(text, '"')).as_py():
            return pc.replace_substring(text, separator, _UNIT)
        mark = rf"\x{{{ord(separator):x}}}"
        ended = pc.binary_join_element_wise(text, "", separator)
        delimited = pc.replace_substring_regex(ended, rf'( *"(?:[^"]|"")*" *|[^{mark}]*){mark}', rf"\1{_UNIT}")
        return pc.utf8_slice_codeunits(delimited, 0, -1)

    def _sections(
        self, text: pa.Array, only_text: Mask, heads_table: Mask, widths: Ints, placed: Mask
    ) -> Iterator[tuple[Header | None, Mask]]:
        """Yield each header that applies within the block, with a mask of the lines under it.

        New headers are sought among the lines in `only_text` and `heads_table`, and are marked in `placed`, the mask of
        the lines that are accounted for. `widths` has each line's number of cells.
        """
        headers: list[Header | None] = [self.header]
        begins = np.full(len(text), -1)
        candidates = np.flatnonzero(only_text | heads_table)
        distinct = text.take(candidates).dictionary_encode()
        codes = distinct.indices.to_numpy()
        for code, line in enumerate(distinct.dictionary[:_MAX_HEADERS_TRIED].to_pylist()):
            at = candidates[codes == code]
            below = widths[np.minimum(at + 1, len(text) - 1)]  # The last line has none below, and uses its own.
            header = self._header_in(line, below)
            if header or heads_table[at].any():
                headers += [] if header in headers else [header]
                begins[at], placed[at] = headers.index(header), True
        latest = np.maximum.accumulate(np.where(begins >= 0, np.arange(len(text)), -1))
        section = np.where(latest >= 0, begins[latest], 0)
        self.header = headers[section[-1]]
        for index, header in enumerate(headers):
            yield header, section == index

    def _header_in(self, line: str, widths_below: Ints) -> Header | None:
        """Parse a line as a new header, or return None.

        A message that merely mentions a loss must not rename columns. `widths_below` has the number of cells in the
        line below each occurrence of `line`.
        """
        names = trimmed(next(split([line], self.layout.separator), []))
        if tuple(names) in self._headers:
            return self._headers[tuple(names)]
        settings = self.file.settings
        if not names or not count_known_names(names, settings) or not (widths_below >= len(names)).any():
            return None
        # A document's later tables continue the log only if they have the same step column.
        axes = {name for name in self.layout.names if is_step(name, settings)}
        if self.layout.separator == MARKDOWN and axes and axes.isdisjoint(names):
            return None
        stepped = any(is_step(name, settings) for name in names)
        if any(is_step(name, settings) for name in self.layout.names):
            if not stepped or len(names) < 2:
                return None
        elif not stepped and set(names).isdisjoint(self.layout.names):
            return None
        return self._headers.setdefault(tuple(names), self._first.followed_by(names))

    def _matching_rows(
        self, header: Header, under: Mask, delimited: pa.Array, widths: Ints
    ) -> Iterator[tuple[list[str | None], Mask]]:
        width = len(header.keys)
        fitting = under & (widths == width)
        if (longer := under & (widths > width)).any():
            filled = pc.count_substring(pc.utf8_rtrim(delimited, f'{_UNIT} \t"'), _UNIT).to_numpy() + 1
            fitting |= longer & (filled <= width)
        yield header.keys, fitting
        if len(header.short_keys) < width:
            yield header.short_keys, under & (widths == len(header.short_keys))

    def _relaunched_rows(
        self, header: Header, stray: Mask, delimited: pa.Array, widths: Ints, lines: Ints
    ) -> Iterator[tuple[list[str | None], Mask]]:
        """Yield the keys and row mask for rows that a later training appended with other columns and no header.

        Keras's `CSVLogger` does this. Such rows count from the start again. Only their counter is sure to match the
        header, so the other columns are named by position. `stray` marks the lines that do not fit `header`.
        """
        counter = header.keys[0]
        if not (stray.any() and counter and is_step(counter, self.file.settings)):
            return
        counted = matching(delimited, _COUNTED_ROW)
        stray = stray & counted
        opens = stray & matching(delimited, f"^ *[01]{_UNIT}")
        for at in np.flatnonzero(opens[1:] & counted[:-1] & (np.diff(widths) != 0))[:_MAX_HEADERS_TRIED] + 1:
            first = slice(at, at + _LEAST_RELAUNCHED)
            if np.count_nonzero(stray[first] & (widths[first] == widths[at])) < _LEAST_RELAUNCHED:
                continue
            before, *counts = (int(row.partition(_UNIT)[0]) for row in delimited[at - 1 : first.stop].to_pylist())
            if counts[0] < before and counts == sorted(set(counts)):
                self.relaunches.append(int(lines[at]))
                self._relaunched_widths.add(int(widths[at]))
                self.file.reject(_STALE_HEADER, line=int(lines[at]))
        for width in sorted(self._relaunched_widths):
            fitting = stray & (widths == width) & (lines >= self.relaunches[0])
            yield [counter, *(f"column {index}" for index in range(2, width + 1))], fitting

    def _add_rows(self, keys: list[str | None], cells: pa.Array, lines: Ints, rows: Ints, *, quoted: bool) -> None:
        if len(rows):
            starts = cells.offsets.to_numpy()[rows]
            columns = [(key, cells.values.take(starts + index)) for index, key in enumerate(keys) if key is not None]
            self.columns.add(lines[rows], [(key, _unquoted(cells) if quoted else cells) for key, cells in columns])

    def _footer(self, widths: Ints, placed: Mask) -> Mask:
        """Return a mask of the web page's text after the table, if there is such text above the table too.

        `widths` has each line's number of cells, and `placed` marks the lines that are accounted for.
        """
        footer = np.zeros(len(widths), bool)
        if any(self.layout.titles) and len(self.layout.names) > 1:
            footer = np.logical_and.accumulate((~placed & (widths == 1))[::-1])[::-1]
        if footer.any():
            self.file.repaired("page text")
        return footer

    def _reject(self, text: pa.Array, lines: Ints, faulty: Mask, reason: str, *, fault: bool = True) -> None:
        rows = np.flatnonzero(faulty)
        secret = len(rows) > 0 and any(is_secret_name(name) for names in self._headers for name in names)

        def line_and_raw(at: int) -> tuple[int, str]:
            raw = text[rows[at]].as_py()
            return int(lines[rows[at]]), only_numbers(raw) if secret else raw

        self.file.reject_each(reason, len(rows), line_and_raw, fault=fault)


def _unquoted(cells: pa.Array) -> pa.Array:
    cells = pc.utf8_trim_whitespace(cells)
    quoted = pc.and_(pc.starts_with(cells, '"'), pc.ends_with(cells, '"'))
    if not as_mask(quoted).any():
        return cells
    return pc.if_else(quoted, pc.replace_substring(pc.utf8_slice_codeunits(cells, 1, -1), '""', '"'), cells)
