"""Read tables of text: CSV, TSV, aligned columns and Markdown.

A *clean* block, in which every line is a regular row, goes straight through Arrow's parser. `rows.py` takes the rest.
"""

import itertools
import re
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.csv

from runlake.pipelines.extract import text
from runlake.pipelines.extract.content import HEAD_BYTES
from runlake.pipelines.extract.detection import detect
from runlake.pipelines.extract.detection.named_curves import swept_metric
from runlake.pipelines.extract.errors import NotALog, Unreadable
from runlake.pipelines.extract.file import File
from runlake.pipelines.extract.formats.csv.columns import ColumnBuilder, check_width
from runlake.pipelines.extract.formats.csv.layout import (
    ALIGNED,
    COMMENT,
    MARKDOWN,
    SAMPLE_ROWS,
    Layout,
    count_known_names,
    find_layout,
    find_unheaded,
    is_history,
    is_measure,
    split,
    trimmed,
)
from runlake.pipelines.extract.formats.csv.rotated import check_has_not_lost_header, find_continued
from runlake.pipelines.extract.formats.csv.rows import TOTAL, RowParser
from runlake.pipelines.extract.formats.csv.shared_layout import layout_of_numbers
from runlake.pipelines.extract.formats.csv.unheaded import (
    check_is_not_labels,
    check_unknown_header,
    find_named_curves,
    name_by_file,
)
from runlake.pipelines.extract.formats.csv.writers import (
    apply_writer_conventions,
    implied_names,
    is_sweep,
    is_writers_header,
)
from runlake.pipelines.extract.log import Log
from runlake.pipelines.extract.parsers import web_copy
from runlake.pipelines.extract.parsers.cells import BLANKS, NUMBER, decimal_mark, matching, parse_number
from runlake.pipelines.model.arrays import Floats
from runlake.pipelines.model.vocabulary import singular

_PLAIN_CELL = re.compile(f"{NUMBER}|{'|'.join(map(re.escape, BLANKS))}")
_CLEAR_POINT = re.compile(r"-?(?:0\.[0-9]+|[0-9]+\.(?:[0-9]{1,2}|[0-9]{4,}))")
_MAX_CANDIDATES = 16
_MAX_EXTRA_COLUMNS = 1000
_THREAD_BYTES = 1 << 20
_SHORT_BYTES = 32 << 10


def claims(file: File) -> bool:
    """Claim any text except JSON. If the text is not a log, `read` gives the reason."""
    return re.match(r'\s*+(?![{\[]\s*["{\[\]}])\S', text.head(file)) is not None


def read(file: File) -> Iterable[Log]:
    layout, blocks = _find_table(file)
    _check_is_log(file, layout)
    columns = ColumnBuilder(file, file.settings.decimal or _decimal_in(layout))
    parser = RowParser(file, layout, columns)
    text_columns = {
        name for index, name in enumerate(layout.names) if not _is_plain(layout.column(index), columns.decimal)
    }
    _note_titles(file, layout)
    line = layout.start + 1
    for block, last in _below_header(blocks, layout.start):
        count = text.count_newlines(block)
        end = block.rfind(b"\n") + 1
        if not (end and _add_clean(block[:end], range(line, line + count), parser, text_columns)):
            parser.add(block, line, last=last)
        elif end < len(block):
            parser.add(block[end:], line + count, last=last)
        line += count
    log = columns.as_log()
    if parser.relaunches and log.lines is not None:
        log.purges = [(int(entry), 0) for entry in np.searchsorted(log.lines, parser.relaunches)]
    if columns.decimal == ",":
        file.repaired("decimal comma")
    if not log.entries and file.rejected:
        raise Unreadable(
            f"no row has the {len(layout.names)} cells of the header on line {len(layout.titles) + 1}. "
            "Correct the header, or name the columns with `columns` in a [[files]] block of runlake.toml."
        )
    if not _is_in_document(file, layout):
        detect.check_understood(log)
    if layout.start == len(layout.titles) and len(log.numbers) == 1 and not file.settings.columns:
        log.numbers[0].name = singular(log.numbers[0].key)
    return apply_writer_conventions(log, layout.names, layout.titles)


def _check_is_log(file: File, layout: Layout) -> None:
    names = layout.names
    if detect.is_declared(file) or is_writers_header(names) or is_sweep(file, names):
        return
    if len(names) > 2 and all(map(str.isdigit, names[1:])) and any(map(is_measure, layout.column(0))):
        raise Unreadable("its steps run across the header, with a row for each metric. Transpose the table.")
    if _is_in_document(file, layout) and not is_history(layout, file.settings):
        raise NotALog("it is a document, and none of its tables is a training curve")
    detect.check_columns(file, {name: layout.column(index) for index, name in enumerate(names)})


def _is_in_document(file: File, layout: Layout) -> bool:
    return any(layout.titles) and (layout.separator == MARKDOWN or file.name.lower().endswith((".md", ".rst")))


def _note_titles(file: File, layout: Layout) -> None:
    if any(re.search(r"[\w|]", title) and not title.startswith("#{") for title in layout.titles):
        file.repaired("lines above the header")
    if layout.start > len(layout.titles) + 1:
        file.repaired("row of units")
    for line, title in enumerate(layout.titles if layout.separator != MARKDOWN else (), 1):
        row = trimmed(next(split([title], layout.separator), []))
        if len(row) > 1 and all(parse_number(cell, ".") is not None for cell in row):
            file.reject("a row of numbers above the header", line=line, raw=title)


def _find_table(file: File) -> tuple[Layout, Iterator[bytes]]:
    """Return the table's layout and the file's blocks of text, repaired if they were copied from a web page."""
    head = _head(file)
    check_is_not_labels(file, head)
    plain = _layout_of(head, file)
    if (not plain or plain.titles) and (continued := find_continued(file, head)):
        file.repaired("header of an earlier rotation")
        return continued, text.blocks(file)
    if not plain or _looks_copied(plain):
        # A lone column such as 1.5, 2.4, 3.1 looks like numbered lines, so a repair must find more columns.
        least = 2 if plain else 1
        for names, repaired in itertools.islice(web_copy.repairs(head), _MAX_CANDIDATES):
            layout = _layout_of(repaired, file)
            if layout and layout.rows and len(layout.names) >= least and _has_regular_rows(layout):
                return _repair_whole_file(file, names)
    if plain:
        swept = swept_metric(file, plain.names) and find_named_curves(file, head)
        return swept or plain, text.blocks(file)
    if unheaded := find_unheaded(head.split("\n")):
        try:
            return name_by_file(file, unheaded), text.blocks(file)
        except NotALog:
            check_has_not_lost_header(file, head)
            raise
    if file.settings.columns:
        raise Unreadable(
            f"no row has the {len(file.settings.columns)} cells that `columns` names. Correct the setting."
        )
    if named := find_named_curves(file, head):
        return named, text.blocks(file)
    check_unknown_header(file, head)
    check_has_not_lost_header(file, head)
    raise NotALog("it has no table with a step, epoch or metric column")


def _looks_copied(layout: Layout) -> bool:
    fenced = any(title.lstrip().startswith(("```", "~~~")) for title in layout.titles[-1:])
    return fenced or len(layout.names) == 1 or not _has_regular_rows(layout)


def _has_regular_rows(layout: Layout) -> bool:
    """Return whether most of the first rows fit the header, and have no line number in their first cell."""
    numbered = layout.names[0][:1].isdigit() or all(re.match(r"[0-9]{1,3}[:|.]?\s", row[0]) for row in layout.rows[:2])
    return layout.fit > 0.5 and not numbered


def _head(file: File) -> str:
    head = text.head(file)
    if len(file.head) < HEAD_BYTES:
        return head
    # A table of thousands of columns needs a longer look.
    if head.count("\n") < 3 and count_known_names(re.split(r'[,;\t"]+', head.partition("\n")[0])[:-1], file.settings):
        lines = next(text.blocks(file)).split(b"\n", 4)[:4]
        check_width(max(map(lines[0].count, b",;\t")))
        return b"\n".join(lines).decode()
    return head[: head.rfind("\n") + 1] if head.count("\n") > SAMPLE_ROWS else head


def _layout_of(head: str, file: File) -> Layout | None:
    if layout := layout_of_numbers(head, file.settings):
        return layout
    lines = head.split("\n")
    layout = find_layout(lines, file.settings)
    names = file.settings.columns or implied_names(lines[0])
    if names and not (layout and layout.fit > 0.5):
        return find_unheaded(lines, names)
    return layout


def _repair_whole_file(file: File, names: list[str]) -> tuple[Layout, Iterator[bytes]]:
    """Apply the web-page repairs `names`, which worked on the head, to the whole file. Return its layout and text."""
    copied = bytearray()
    for block in text.blocks(file):
        copied += block
        if len(copied) > web_copy.MAX_CHARACTERS:
            raise Unreadable("it was copied from a page, and is past the limit of 32 MiB for that. Use the raw file.")
    for applied, repaired in web_copy.repairs(copied.decode()):
        layout = _layout_of(repaired[: text.BLOCK_BYTES], file) if set(applied) >= set(names) else None
        if layout and layout.rows and _has_regular_rows(layout):
            for name in applied:
                file.repaired(name)
            return layout, iter([repaired.encode()])
    raise Unreadable(
        f"its start looks copied from a web page ({', '.join(names)}), but the same repair fails on the rest. "
        "Use the raw file."
    )


def _decimal_in(layout: Layout) -> str | None:
    cells = list(itertools.chain.from_iterable(layout.rows))
    if "," in "".join(cells):
        return decimal_mark([pa.array(cells)])
    return "." if any(map(_CLEAR_POINT.fullmatch, cells)) else None


def _is_plain(cells: list[str], decimal: str | None) -> bool:
    return all(_PLAIN_CELL.fullmatch(cell.replace(",", ".") if decimal == "," else cell) for cell in cells[:3])


def _below_header(blocks: Iterator[bytes], start: int) -> Iterator[tuple[bytes, bool]]:
    """Skip the first `start` lines of a table, and yield the rest as pairs of a block of bytes and `is_last`.

    No block ends inside a quoted cell.
    """
    held = b""
    for block in blocks:
        if start:
            *above, block = block.split(b"\n", start)
            start -= len(above)
            block = b"" if start else block
        if held and block:
            opened = _open_quote_offset(held)
            if opened:
                yield held[:opened], False
            block = held[opened:] + block
        held = block or held
    if held:
        yield held, True


def _open_quote_offset(block: bytes) -> int:
    """Return the offset of the row whose quoted cell may continue in the next block, or else the block's length."""
    if b'"' not in block or block.count(b'"') % 2 == 0:
        return len(block)
    end = len(block)
    while end > max(0, len(block) - HEAD_BYTES):
        start = block.rfind(b"\n", 0, end - 1) + 1
        if block.count(b'"', start, end) % 2:
            return start
        end = start
    return len(block)


def _add_clean(block: bytes, lines: range, parser: RowParser, text_columns: set[str]) -> bool:
    """Add a block in which every line is a row of plain numbers and text, or return False and add nothing.

    `lines` are the block's line numbers, and `text_columns` the keys of the columns that hold text.
    """
    header, separator, columns = parser.header, parser.layout.separator, parser.columns
    if header is None or separator in (MARKDOWN, *ALIGNED) or not separator.isascii():
        return False
    if b'"' in block and (block.count(b'"') % 2 or f'{separator} "'.encode() in block):
        return False
    is_text = [key in text_columns for key in header.keys]
    # A repeated header or a message is noticed only because it fails to parse in a column of numbers.
    if all(is_text):
        return False
    if not any(is_text) and (numbers := _parse_short(block, separator, len(is_text), columns.decimal)) is not None:
        columns.add(lines, [(key, cells) for key, cells in zip(header.keys, numbers, strict=True) if key is not None])
        return True
    extra_columns = block.count(separator.encode(), 0, block.find(b"\n")) + 1 - len(is_text) if b'"' not in block else 0
    if extra_columns > _MAX_EXTRA_COLUMNS:
        return False
    types = [pa.string() if holds_text else pa.float64() for holds_text in is_text] + [pa.null()] * max(
        0, extra_columns
    )
    table = _parse(block, separator, types, columns.decimal)
    if table is None or table.num_rows != len(lines):
        return False
    cells = [column.chunk(0) if column.num_chunks == 1 else column.combine_chunks() for column in table.columns]
    if is_text[0] and matching(cells[0], f"{COMMENT}|{TOTAL}" if parser.has_totals else COMMENT).any():
        return False
    if all(column.null_count for column in cells) and _has_blank_row(cells):
        return False
    columns.add(lines, [(key, column) for key, column in zip(header.keys, cells, strict=False) if key is not None])
    return True


def _parse_short(block: bytes, separator: str, width: int, decimal: str | None) -> Floats | None:
    """Return the columns of a block of at most `_SHORT_BYTES` with a plain number in every cell, or else None.

    For such a small block, Arrow takes longer to set up. `width` is the number of columns.
    """
    if len(block) > _SHORT_BYTES or decimal == ",":
        return None
    mark = separator.encode()
    if block.translate(None, b"0123456789.eE+-").replace(mark * (width - 1) + b"\n", b""):
        return None
    try:
        cells = np.array(block.replace(b"\n", mark).split(mark)[:-1], np.float64)
        return cells.reshape(block.count(b"\n"), width).T.copy()
    except ValueError:
        return None


def _parse(block: bytes, separator: str, types: list[pa.DataType], decimal: str | None) -> pa.Table | None:
    names = [str(index) for index in range(len(types))]
    threads = len(block) > 2 * _THREAD_BYTES and len(types) < 1000
    try:
        return pyarrow.csv.read_csv(
            pa.BufferReader(block),
            pyarrow.csv.ReadOptions(
                column_names=names, use_threads=threads, block_size=_THREAD_BYTES if threads else len(block) + 1
            ),
            pyarrow.csv.ParseOptions(delimiter=separator),
            # Arrow's own list of nulls has "nan", which is a value.
            pyarrow.csv.ConvertOptions(
                check_utf8=False,
                column_types=dict(zip(names, types, strict=True)),
                null_values=BLANKS,
                strings_can_be_null=False,
                decimal_point=decimal or ".",
            ),
        )
    except pa.ArrowInvalid:
        return None


def _has_blank_row(cells: list[pa.Array]) -> bool:
    filled = np.zeros(len(cells[0]), bool)
    for column in cells:
        filled |= column.is_valid().to_numpy(zero_copy_only=False)
    return not filled.all()
