"""Excerpts of a long, growing log, which spare a load from parsing the whole file again.

An excerpt leaves out the middle of the file. It keeps the start, the end of what was loaded before, and what has been
appended since.
"""

from typing import NamedTuple

from runlake.pipelines.extract.file import File
from runlake.pipelines.extract.open_line import hold_back_open_line
from runlake.pipelines.extract.registry import FORMATS

EXCERPT_BYTES = 256 << 10
"""How much is kept on each side of the gap."""
MAX_ADDED_BYTES = 256 << 20


class Gap(NamedTuple):
    """The range of bytes that an excerpt leaves out."""

    start: int
    end: int

    @property
    def size(self) -> int:
        return self.end - self.start


def may_have_gap(file: File) -> bool:
    """Return whether the file is a long, previously loaded log that could be read as an excerpt. No bytes are read."""
    known = file.known
    if not (known and known.loaded_as and known.loaded_as in FORMATS and FORMATS[known.loaded_as].is_appended_to):
        return False
    loaded = known.digest_size or 0
    return 4 * EXCERPT_BYTES < loaded <= file.listed.size < loaded + MAX_ADDED_BYTES


def find_gap(file: File) -> Gap | None:
    """Return the bytes that need not be parsed again, or None unless the file still begins with what was loaded."""
    known = file.known
    if not (may_have_gap(file) and known and known.format and known.digest_size and known.digest is not None):
        return None
    format = file.format = FORMATS[known.format]
    if file.is_compressed or not (format.block_bytes or file.is_plain_text):
        return None
    hold_back_open_line(file)
    if known.signature == file.listed.signature and known.digest_size == file.size:
        file.digest = known.digest
    elif not file.has_only_grown and file.digest != known.digest:
        return None
    start, end = (
        _boundary(file, near, format.block_bytes) for near in (EXCERPT_BYTES, known.digest_size - EXCERPT_BYTES)
    )
    return Gap(start, end) if start and end else None


def excerpts(file: File, gap: Gap) -> tuple[File, File]:
    """Return two excerpts without the gap: the file as it was at the last load, and as it is now."""
    known = file.known
    assert known and known.digest is not None and known.digest_size
    content = file.stored_bytes(0, gap.start) + file.stored_bytes(gap.end, file.size)
    before = content[: known.digest_size - gap.size]
    return file.with_content(before, known.digest), file.with_content(content, file.digest)


def _boundary(file: File, near: int, block_bytes: int) -> int | None:
    """Return an offset close to `near` at which a block or line begins, or None if no line ends nearby.

    `block_bytes` is the size of the format's blocks, or 0 for a format of lines.
    """
    if block_bytes:
        return near - near % block_bytes
    line_end = file.stored_bytes(near, near + EXCERPT_BYTES // 2).find(b"\n")
    return None if line_end < 0 else near + line_end + 1
