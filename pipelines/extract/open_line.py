"""Decide whether a last line without a line end is still being written, and must wait for a later load."""

from runlake.pipelines.extract.content import HEAD_BYTES
from runlake.pipelines.extract.file import File

OPEN_LINE_REASON = "the last line has no line end yet. A load takes it once it has, or after a day without a write"

_PAGE_BYTES = 4096


def hold_back_open_line(file: File) -> None:
    """Leave out the file's last line if it has no line end and is probably still being written.

    Otherwise `2.3` could be loaded where the writer is about to complete `2.3e-05`.
    """
    if not _is_being_written(file) or file.ends_lines is not False:
        return
    tail = file.stored_bytes(max(file.size - HEAD_BYTES, 0), file.size)
    # A progress bar begins with a carriage return, and has no line end for as long as it runs.
    if (end := tail.rfind(b"\n") + 1) and b"\r" not in tail[end:]:
        file.end_at(file.size - len(tail) + end)
        file.reject(OPEN_LINE_REASON, raw=tail[end:].decode(errors="replace"), fault=False)


def _is_being_written(file: File) -> bool:
    known = file.known
    if known and known.ends_lines:
        return known.signature != file.listed.signature or not file.listed.expects_no_writes
    # Buffered writers and network file systems hand over whole pages.
    return file.listed.size % _PAGE_BYTES == 0 and not file.listed.expects_no_writes
