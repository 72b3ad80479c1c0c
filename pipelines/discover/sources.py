"""Open a listed file, on local disk or behind a URL."""

import io
import os
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import BinaryIO

from runlake.pipelines.model.listing import Listed, is_postgres, is_url
from runlake.redaction import has_alias, redact_name


def printable(location: str) -> str:
    """Return the path as it is stored and shown: valid Unicode, with `/`, and with an alias for each secret."""
    text = location if location.isascii() else os.fsencode(location).decode("utf-8", "backslashreplace")
    return redact_name(text if os.sep == "/" else text.replace(os.sep, "/"))


def as_named_on_disk(path: str) -> str:
    """An absolute path in its files' own case. On Windows and macOS, `LOGS` and `logs` are one folder."""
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
    signature = f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"
    return Listed(printable(location), location, status.st_size, status.st_mtime, signature)


def prefetching(files: Iterable[Listed]) -> AbstractContextManager[None]:
    """Within this block the remote ones of `files` are fetched side by side, and each only once."""
    if remote := [listed for listed in files if is_url(listed.location) and not is_postgres(listed.location)]:
        from runlake.pipelines.discover.fetch import fetching

        return fetching(remote)
    return nullcontext()


def open_listed(listed: Listed) -> BinaryIO:
    if is_postgres(listed.location):
        return io.BytesIO(listed.signature.encode())
    if is_url(listed.location):
        from runlake.pipelines.discover.fetch import open_url

        return open_url(listed.location)
    return open(listed.location, "rb")


def exists(location: str) -> bool:
    """Tell whether there is a file at this stored path."""
    if is_postgres(location) or (is_url(location) and has_alias(location)):
        return True  # A stored path lacks the login or the secret to ask with.
    if is_url(location):
        from runlake.pipelines.discover.fetch import url_exists

        return url_exists(location)
    return any(map(os.path.lexists, _locations(location)))


def _locations(path: str) -> list[str]:
    """Find what a stored path stands for, by listing the folder above each name that has an alias."""
    if not has_alias(path):
        return [path]
    folder, name = os.path.split(path)
    found = []
    for above in _locations(folder):
        with suppress(OSError):
            names = [each for each in os.listdir(above) if printable(each) == name] if has_alias(name) else [name]
            found += [os.path.join(above, each) for each in names]
    return found
