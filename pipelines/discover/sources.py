"""Open a listed file, on local disk, behind a URL or in an archive."""

import io
import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from functools import lru_cache
from typing import BinaryIO

from runlake.common.redaction import has_alias, redact_name
from runlake.pipelines.discover.overlap import in_threads, is_slow
from runlake.pipelines.model.layout import is_archive, parent
from runlake.pipelines.model.listing import Listed, Member, is_postgres, is_url

_READ_AHEAD_BYTES = 256 << 10
"""A larger file takes longer to parse than to open."""
_read_ahead: ContextVar[dict[str, bytes | None] | None] = ContextVar("read_ahead", default=None)


def printable(location: str) -> str:
    """Return the path as it is stored and shown: valid Unicode, with `/`, and with an alias for each secret."""
    text = location if location.isascii() else os.fsencode(location).decode("utf-8", "backslashreplace")
    return redact_name(text if os.sep == "/" else text.replace(os.sep, "/"))


def as_named_on_disk(path: str) -> str:
    """Return an absolute path in the letter case that it has on disk. On Windows and macOS, `LOGS` is also `logs`."""
    folder, name = os.path.split(path)
    if not name:
        return path
    folder = as_named_on_disk(folder)
    if name != name.swapcase() and os.path.lexists(os.path.join(folder, name.swapcase())):
        with suppress(OSError):
            if name not in (names := os.listdir(folder)):
                name = next((each for each in names if each.casefold() == name.casefold()), name)
    return os.path.join(folder, name)


def list_local(location: str) -> Listed:
    status = os.stat(location)
    signature = signature_of(status)
    return Listed(printable(location), location, status.st_size, status.st_mtime, signature, owner=status.st_uid)


def signature_of(status: os.stat_result) -> str:
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"


@contextmanager
def prefetching(files: Iterable[Listed]) -> Iterator[None]:
    """Within this block, files on remote or slow storage are fetched side by side, and archives are unpacked once."""
    files = list(files)
    containers = (listed.container for listed in files)
    with ExitStack() as stack:
        small = [listed.location for listed in files if listed.is_on_disk and listed.size <= _READ_AHEAD_BYTES]
        if is_slow(lambda location: _content(location, 0), small):
            contents = dict(zip(small, in_threads(_content, small), strict=True))
            stack.callback(_read_ahead.reset, _read_ahead.set(contents))
        if remote := [each for each in containers if is_url(each.location) and not is_postgres(each.location)]:
            from runlake.pipelines.discover.fetch import fetching

            stack.enter_context(fetching(remote))
        if members := [listed for listed in files if listed.member]:
            from runlake.pipelines.discover.unpack import unpacking

            stack.enter_context(unpacking(members, open_listed))
        yield


def _content(location: str, most_bytes: int = 2 * _READ_AHEAD_BYTES) -> bytes | None:
    """Read a small file.

    Return None if it has `most_bytes` or more, or cannot be read, which its reader will report.
    """
    try:
        with open(location, "rb") as stream:
            content = stream.read(most_bytes)
    except OSError:
        return None
    return content if len(content) < most_bytes else None


def side_file(listed: Listed, suffix: str) -> Listed:
    """Return what to open for a file beside a database, such as its `-wal`. That file may not exist."""
    if not listed.member:
        return listed._replace(location=listed.location + suffix)
    if suffix != "-wal" or listed.member.journal is None:
        raise FileNotFoundError(listed.path + suffix)
    return listed._replace(member=Member(listed.member.archive, listed.member.journal))


def open_listed(listed: Listed) -> BinaryIO:
    if listed.member:
        from runlake.pipelines.discover.unpack import open_member

        return open_member(listed.member, open_listed)
    if is_postgres(listed.location):
        return io.BytesIO(listed.signature.encode())
    if is_url(listed.location):
        from runlake.pipelines.discover.fetch import open_url

        return open_url(listed.location)
    if (content := (_read_ahead.get() or {}).get(listed.location)) is not None:
        return io.BytesIO(content)
    return open(listed.location, "rb")


def exists(location: str) -> bool:
    """Tell whether there is a file at this stored path."""
    if is_postgres(location) or (is_url(location) and has_alias(location)):
        return True  # A stored path lacks the login or the secret to ask with.
    if is_url(location):
        from runlake.pipelines.discover.fetch import url_exists

        return url_exists(location) or any(map(url_exists, _archives_above(location)))
    return any(map(os.path.lexists, _locations(location))) or _is_archived(location)


def _archives_above(path: str) -> Iterator[str]:
    while path := parent(path):
        if is_archive(path):
            yield path


def _is_archived(path: str) -> bool:
    for stored in _archives_above(path):
        for location in filter(os.path.isfile, _locations(stored)):
            try:
                return path[len(stored) + 1 :] in _names_in(list_local(location))
            except OSError:
                return True  # It may well be in there.
    return False


@lru_cache(maxsize=8)
def _names_in(archive: Listed) -> frozenset[str]:
    from runlake.pipelines.discover.archives import list_members

    with open_listed(archive) as stream:
        return frozenset(map(printable, list_members(stream, archive)))


def _locations(path: str) -> list[str]:
    """Return the real paths that a stored path may stand for, by resolving each alias of a redacted name in it."""
    if not has_alias(path):
        return [path]
    folder, name = os.path.split(path)
    found = []
    for above in _locations(folder):
        with suppress(OSError):
            names = [each for each in os.listdir(above) if printable(each) == name] if has_alias(name) else [name]
            found += [os.path.join(above, each) for each in names]
    return found
