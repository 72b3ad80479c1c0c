"""Decode a file's bytes for the text readers, handling encodings, line ends and the NULs that a crash leaves."""

import codecs
import re
from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from runlake.pipelines.extract.errors import Unreadable
from runlake.pipelines.extract.file import File
from runlake.pipelines.extract.limits import MAX_LINE_BYTES

BLOCK_BYTES = 4 << 20

# Given more candidates, chardet is wrong several times as often about a header of a few words.
_CODE_PAGES = ("cp1252", "cp1251", "cp932", "gb18030", "cp949")
_CONTROLS = bytes([*range(1, 7), *range(14, 26), *range(28, 31)])
_SNIFFED_BYTES = 4096


def head(file: File) -> str:
    """Return the file's head as text with `\\n` line ends, or "" if it is binary. The last line may be truncated."""
    return _head(file.head, _encoding(file))


def document(file: File) -> bytes:
    """Return the whole content as UTF-8."""
    data = file.read_document()
    if wide := _wide_encoding(file.head):
        file.repaired(wide[:6])
        data = codecs.getincrementaldecoder(wide)("replace").decode(data).encode()
    if b"\0" in data:
        file.repaired("NUL padding")
        data = data.replace(b"\0", b"")
    if not data.isascii():
        data, repair = _as_utf8(data, _encoding(file))
        if repair:
            file.repaired(repair)
    return data


def blocks(file: File) -> Iterator[bytes]:
    """Yield the content as UTF-8 blocks of whole lines that end in `\\n`. The file's last line may lack one."""
    encoding = _encoding(file)
    for block in _whole_lines(_chunks(file)):
        if b"\0" in block:
            file.repaired("NUL padding")
            block = _without_nuls(block)
        block, repair = _as_utf8(block, encoding)
        if repair:
            file.repaired(repair)
        if block:
            yield block


def count_newlines(block: bytes) -> int:
    # NumPy counts several times faster, once the block is long enough to repay the call.
    if len(block) < _SNIFFED_BYTES:
        return block.count(b"\n")
    return int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n")))


@lru_cache(maxsize=4)
def _head(data: bytes, encoding: str | None) -> str:
    if wide := _wide_encoding(data):
        data = codecs.getincrementaldecoder(wide)("replace").decode(data).encode()
    start = data.strip(b"\0")[:_SNIFFED_BYTES]
    controls = len(start) - len(start.translate(None, _CONTROLS))
    if controls + len(re.findall(rb"\0+", start) if b"\0" in start else ()) > 2 + len(start) // 50:
        return ""
    return _as_utf8(_without_nuls(_with_newlines(data)), encoding)[0].decode()


def _wide_encoding(data: bytes) -> str | None:
    """Return the encoding of `data` if it is UTF-16 or UTF-32, or else None."""
    if data.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32"
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    # Without a mark, UTF-16 shows in the zero byte of each ASCII character. chardet often misses it in JSON.
    if 0 not in (start := data[:512]):
        return None
    even, odd = start[::2].count(0), start[1::2].count(0)
    if max(even, odd) > max(1, len(start) // 4) and min(even, odd) <= len(start) // 40:
        return "utf-16-le" if odd > even else "utf-16-be"
    return None


def _chunks(file: File) -> Iterator[bytes]:
    wide = _wide_encoding(file.head)
    decoder = codecs.getincrementaldecoder(wide)("replace") if wide else None
    if wide:
        file.repaired(wide[:6])
    with file.open() as stream:
        while chunk := stream.read(BLOCK_BYTES):
            yield decoder.decode(chunk).encode() if decoder else chunk


def _whole_lines(chunks: Iterator[bytes]) -> Iterator[bytes]:
    partial_line: list[bytes] = []
    returns = b""
    for chunk in chunks:
        # Carriage returns at the end of a chunk are held back, since the next chunk may start with their newline.
        chunk = returns + chunk
        returns = b"\r\r" if chunk.endswith(b"\r\r") else b"\r" if chunk.endswith(b"\r") else b""
        chunk = _with_newlines(chunk.removesuffix(returns))
        end = chunk.rfind(b"\n") + 1
        if sum(map(len, partial_line)) + (chunk.find(b"\n") if end else len(chunk)) > MAX_LINE_BYTES:
            raise Unreadable("it has a line past the limit of 64 MiB. Write one record on each line.")
        if end:
            yield b"".join([*partial_line, memoryview(chunk)[:end]]) if partial_line else chunk[:end]
            partial_line = []
        if end < len(chunk):
            partial_line.append(chunk[end:])
    if partial_line or returns:
        yield b"".join(partial_line) + (b"\n" if returns else b"")


def _with_newlines(data: bytes) -> bytes:
    if b"\r" not in data:
        return data
    # Python's csv module writes \r\r\n on Windows unless the file was opened with newline="".
    return data.replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n").replace(b"\r", b"\n")


def _without_nuls(data: bytes) -> bytes:
    if b"\0" not in data:
        return data
    # A line that is interrupted by NULs has lost its end. The `?` keeps its last number from parsing as complete.
    broken = re.sub(rb"(?<=[^\n\0])\0{2,}+(?=[^\n])", b"?\n", data)
    return broken.replace(b"\0", b"")


def _as_utf8(data: bytes, encoding: str | None) -> tuple[bytes, str | None]:
    """Return `data` as valid UTF-8 without byte order marks, and the name of the repair that this needed, if any.

    If `encoding` is None, it is guessed.
    """
    if data.isascii():
        return data, None
    if (encoding := encoding or _code_page(data)) and not encoding.startswith("utf-8"):
        return data.decode(encoding, "replace").encode(), f"code page {encoding}"
    try:
        whole = codecs.utf_8_decode(data)[1]
    except UnicodeDecodeError:
        return data.decode("utf-8-sig", "replace").encode(), "invalid UTF-8"
    # Files joined end to end have a mark at each join.
    return data[:whole].removeprefix(codecs.BOM_UTF8).replace(b"\n" + codecs.BOM_UTF8, b"\n"), None


def _encoding(file: File) -> str | None:
    """Return the encoding for `_as_utf8`. For an ASCII head return None, so that each later block is guessed anew."""
    if not file.settings.encoding and file.head.isascii() and b"\0" not in file.head:
        return None
    if file.head.startswith(codecs.BOM_UTF8) or _wide_encoding(file.head):
        return "utf-8"
    return codecs.lookup(file.settings.encoding).name if file.settings.encoding else _code_page(file.head)


def _code_page(data: bytes) -> str | None:
    """Guess the Windows code page of `data`. Return None for UTF-8, even if it is truncated or slightly damaged."""
    try:
        codecs.utf_8_decode(data)
        return None
    except UnicodeDecodeError as error:
        sample = data[max(0, error.start - _SNIFFED_BYTES) : error.start + _SNIFFED_BYTES]
    text = sample.decode(errors="replace")
    if len(text) - len(text.encode("ascii", "ignore")) > 2 * text.count("\ufffd"):
        return None
    import chardet

    # Digits and English names would outweigh the few words that show the code page.
    words = dict.fromkeys(part.strip() for part in re.split(rb"[\0-\x1f!-?]", sample) if not part.isascii())
    # chardet is right more often about a short word that follows a space, as in prose.
    return chardet.detect(b" " + b",".join(words), include_encodings=_CODE_PAGES, compat_names=False)["encoding"]
