"""Extract the outputs of a notebook's cells as plain text. Images are dropped while the file is streamed."""

import html
import re
from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from runlake.pipelines.extract.errors import Unreadable
from runlake.pipelines.extract.file import File
from runlake.pipelines.extract.limits import MAX_DOCUMENT_BYTES
from runlake.pipelines.model.vocabulary import is_axis

_CHUNK_BYTES = 1 << 20
# Base64, on one line or wrapped. The first letters stay, since they may be the end of an escape such as `\n`.
_ENCODED = re.compile(rb'([A-Za-z0-9+/]{8})[A-Za-z0-9+/]{52,}+(?:\\n(?:",\s*+")?[A-Za-z0-9+/]{60,}+)*+')
_TAG = re.compile(r"<[^<>]*+>")
_SURROGATE = re.compile(rb"\\u[dD][89a-fA-F]")

Text = str | list[str]


class _Data(msgspec.Struct):
    plain: Text = msgspec.field(default="", name="text/plain")
    html: Text = msgspec.field(default="", name="text/html")


class _Output(msgspec.Struct):
    name: str = ""
    text: Text = ""
    data: _Data = msgspec.field(default_factory=_Data)


class _SavedCell(msgspec.Struct):
    outputs: list[_Output] = []


class _Notebook(msgspec.Struct):
    cells: list[_SavedCell] = []
    worksheets: list["_Notebook"] = []
    """Where the cells were before version 4."""


class Cell(NamedTuple):
    number: int
    """The cell's position in the notebook, from 1."""
    text: bytes
    tables: list[bytes]
    """The HTML tables whose first column is a step or epoch, as tab-separated text."""


def cells_of(file: File) -> Iterator[Cell]:
    """Yield the notebook's cells that have output."""
    notebook = _parse(file)
    cells = notebook.cells + [cell for sheet in notebook.worksheets for cell in sheet.cells]
    for number, cell in enumerate(cells, 1):
        if cell.outputs:
            tables = [table for output in cell.outputs for table in _tables("".join(output.data.html))]
            yield Cell(number, _printed(cell.outputs), tables)


def _parse(file: File) -> _Notebook:
    kept = bytearray()
    with file.open() as stream:
        while chunk := stream.read(_CHUNK_BYTES):
            kept += _ENCODED.sub(rb"\1", chunk)
            if len(kept) > MAX_DOCUMENT_BYTES:
                raise Unreadable("its text is past the limit of 1 GiB for one document. Print the log to a file.")
    # Python writes half a surrogate pair, which JSON does not allow. No metric is named with either half.
    text = _SURROGATE.sub(rb"\\u00", kept).decode("utf-8-sig", "replace").replace(": NaN", ": null")
    try:
        return msgspec.json.decode(text, type=_Notebook)
    except (msgspec.DecodeError, RecursionError) as error:
        raise Unreadable(f"it is not a valid notebook ({error}). Save it again, or copy it again.") from None


def _printed(outputs: list[_Output]) -> bytes:
    pieces: list[str] = []
    stream = ""
    for output in outputs:
        # One stream can break off in the middle of a line and go on in the next output.
        if (not output.name or output.name != stream) and pieces and not pieces[-1].endswith("\n"):
            pieces.append("\n")
        stream = output.name
        pieces.append("".join(output.text or ("" if output.data.html else output.data.plain)))
    return "".join(pieces).replace("\r\n", "\n").replace("\r", "\n").replace("\0", "").encode()


def _tables(markup: str) -> Iterator[bytes]:
    for table in markup.split("<table")[1:]:
        rows = [
            list(map(_cell_text, re.split(r"<t[hd]\b", row)[1:]))
            for row in table.partition("</table")[0].split("<tr")[1:]
        ]
        if rows and rows[0] and is_axis(rows[0][0]):
            yield "".join("\t".join(cell or "-" for cell in row) + "\n" for row in rows).encode()


def _cell_text(markup: str) -> str:
    return " ".join(html.unescape(_TAG.sub("", markup.partition(">")[2])).split())
