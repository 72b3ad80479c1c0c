"""A file as a listing describes it, on local disk or behind a URL."""

import os
from typing import BinaryIO, NamedTuple, cast


class Listed(NamedTuple):
    path: str
    """Absolute, with `/`, and valid Unicode: bytes that are not UTF-8 are written as escapes."""
    location: str
    """What to open."""
    size: int
    modified: float
    """Seconds since 1970."""
    stamp: str
    """Changes whenever the content may have."""
    journal: str = ""
    """The stamp of a database's write-ahead log, which is part of its content."""


def is_url(path: str) -> bool:
    return "://" in path


def printable(location: str) -> str:
    text = location if location.isascii() else os.fsencode(location).decode("utf-8", "backslashreplace")
    return text if os.sep == "/" else text.replace(os.sep, "/")


def list_local(location: str, status: os.stat_result | None = None) -> Listed:
    status = status or os.stat(location)
    stamp = f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"
    return Listed(printable(location), location, status.st_size, status.st_mtime, stamp)


def open_listed(listed: Listed) -> BinaryIO:
    if is_url(listed.location):
        import fsspec

        return cast(BinaryIO, fsspec.open(listed.location, "rb", expand=False).open())
    return open(listed.location, "rb")


def exists(location: str) -> bool:
    if is_url(location):
        import fsspec

        filesystem, path = fsspec.url_to_fs(location)
        return bool(filesystem.exists(path))
    return os.path.lexists(location)
