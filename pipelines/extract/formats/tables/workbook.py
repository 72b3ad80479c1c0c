"""Read Excel workbooks. Each table of each sheet is judged by its first rows. Formulas give their saved values."""

import itertools
import re
import warnings
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from datetime import timedelta
from typing import Any, BinaryIO

import openpyxl

from runlake.errors import TransientError
from runlake.pipelines.extract.errors import NotALog, Unreadable
from runlake.pipelines.extract.file import File
from runlake.pipelines.extract.formats.csv.layout import trimmed
from runlake.pipelines.extract.formats.tables import cells
from runlake.pipelines.extract.formats.tables.sheet import MAX_CELLS, read_sheet
from runlake.pipelines.extract.log import Log
from runlake.pipelines.model.part_names import read_part_name
from runlake.pipelines.model.vocabulary import LOG_FILE_NAME, is_progress, split_in

MAX_UNPACKED_BYTES = 256 << 20
MAX_TEXT_BYTES = 16 << 20
"""The limit on the workbook's table of strings, which has to be read whole before any sheet."""

_JUDGED_ROWS = 200
_CONTROLS = re.compile(r"[\x00-\x1f]+")


def claims(file: File) -> bool:
    return file.head.startswith(b"PK\x03\x04")


def read(file: File) -> Iterable[Log]:
    logs: dict[str, list[Log]] = {}
    failures: dict[str, NotALog | Unreadable] = {}
    with file.open() as stream, _opened(file, stream) as book:
        for sheet in book.worksheets:
            try:
                logs[sheet.title] = _read_sheet(file, sheet)
            except (NotALog, Unreadable) as error:
                failures[sheet.title] = error
    if not logs:
        worst = max(failures.values(), key=lambda error: isinstance(error, Unreadable), default=None)
        raise worst or NotALog("it has no sheet of cells.")
    for title, failure in failures.items():
        file.reject(f"a sheet that did not load: {failure}", key=title, fault=isinstance(failure, Unreadable))
    return _as_runs(file, logs)


@contextmanager
def _opened(file: File, stream: BinaryIO) -> Iterator[Any]:
    with _reading(file), zipfile.ZipFile(stream) as package:
        sizes = {member.filename: member.file_size for member in package.infolist()}
    texts = sum(size for name, size in sizes.items() if not re.search("/(worksheets|media|charts)/", name))
    if sum(sizes.values()) > MAX_UNPACKED_BYTES or texts > MAX_TEXT_BYTES:
        raise _error_for(file, "it is past the limit of 256 MiB unpacked, or 16 MiB of text. Save the sheet as CSV.")
    with warnings.catch_warnings():
        # It warns of styles and extensions that it would lose when saving.
        warnings.filterwarnings("ignore", module="openpyxl")
        with _reading(file):
            book = openpyxl.load_workbook(stream, read_only=True, data_only=True, keep_links=False)
        with closing(book):
            yield book


@contextmanager
def _reading(file: File) -> Iterator[None]:
    """Report an error in the block as a damaged workbook. openpyxl passes on raw zip, XML and lookup errors."""
    try:
        yield
    except (MemoryError, TransientError):
        raise
    except Exception as error:
        if getattr(error, "errno", None):
            raise
        raise _error_for(file, f"its workbook is cut short or damaged ({str(error)[:100]}). Save it again.") from None


def _error_for(file: File, reason: str) -> Exception:
    return Unreadable(reason) if LOG_FILE_NAME.search(file.name) or file.was_loaded else NotALog(reason)


def _read_sheet(file: File, sheet: Any) -> list[Log]:
    sheet.reset_dimensions()  # Some writers state a wrong size, and rows beyond it would be left out.
    source = _rows(file, sheet)
    rows = list(itertools.islice(source, _JUDGED_ROWS))
    if not any(rows):
        raise NotALog("it is empty.")
    if len(rows) == _JUDGED_ROWS:
        read_sheet(File(file.listed, file.settings), rows)
    size = 0
    for row in source:
        cells.check_size(size := size + len(row), MAX_CELLS)
        rows.append(row)
    return read_sheet(file, rows)


def _rows(file: File, sheet: Any) -> Iterator[list[str]]:
    with _reading(file):
        for row in sheet.iter_rows(values_only=True):
            yield trimmed(list(map(_text, row)))


def _text(value: object) -> str:
    if isinstance(value, timedelta):
        return repr(value.total_seconds())
    return "" if value is None else _CONTROLS.sub(" ", value) if isinstance(value, str) else str(value)


def _as_runs(file: File, by_sheet: dict[str, list[Log]]) -> Sequence[Log]:
    """Make each sheet a run, unless all are named for a part of one run, as `train` and `val` or `loss` and `acc`."""
    names = {title: read_part_name(f"/{title}.sheet") for title in by_sheet}
    is_one_run = len(names) > 1 and all(name.is_part and not name.whole for name in names.values())
    for number, (title, logs) in enumerate(by_sheet.items()):
        for log in logs:
            if is_one_run:
                log.log_dir = file.path.rpartition(".")[0]
                for column in log.numbers:
                    if not (column.split or is_progress(column.key) or split_in(column.label)):
                        column.split = names[title].split
            elif len(by_sheet) > 1:
                # The first sheet's run keeps its id when a later training adds a second sheet.
                log.label = f"{title}/{log.part}".removesuffix("/")
                log.part = log.label if number else log.part
    return [log for logs in by_sheet.values() for log in logs]
