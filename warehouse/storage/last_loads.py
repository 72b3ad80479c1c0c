"""The outcome of each path's last load, in `status/`.

These are small files and no stored table, because a load that changes nothing makes no commit, and one that fails
cannot. Each path has a file of its own, so that loads of different paths need no lock.
"""

from collections.abc import Iterable, Mapping
from contextlib import suppress

import msgspec

from runlake.warehouse.storage.location import STATUS
from runlake.warehouse.storage.manifest import checksum
from runlake.warehouse.storage.store import FileStore


class LastLoad(msgspec.Struct, frozen=True):
    """The outcome of the latest load of one path. Times are in seconds since 1970."""

    path: str
    started_at: float
    finished_at: float
    error: str | None = None
    succeeded_at: float | None = None
    """When the last load that had no error began. All that was logged before then is in the warehouse."""


def read_last_loads(root: FileStore) -> list[LastLoad]:
    names = (name for name in root.entries(STATUS) if name.endswith(".json"))
    return sorted(filter(None, (_read(root, f"{STATUS}/{name}") for name in names)), key=lambda load: load.path)


def record_load(
    root: FileStore, errors: Mapping[str, str | None], started_at: float, finished_at: float, only_known: bool = False
) -> None:
    """Record the outcome of a load. `errors` maps each path to its error, or to None if it loaded.

    With `only_known`, record only the failures of paths that already have a record.
    """
    for path, error in errors.items():
        earlier = _read(root, _key(path)) if error else None
        if earlier or not only_known:
            succeeded_at = (earlier.succeeded_at if earlier else None) if error else started_at
            root.replace(_key(path), msgspec.json.encode(LastLoad(path, started_at, finished_at, error, succeeded_at)))


def drop_last_loads(root: FileStore, paths: Iterable[str]) -> None:
    root.delete(list(map(_key, paths)))


def _key(path: str) -> str:
    return f"{STATUS}/{checksum(path.encode())}.json"


def _read(root: FileStore, key: str) -> LastLoad | None:
    """Read one path's record. Return None if it is missing or damaged, since the next load replaces it."""
    with suppress(FileNotFoundError, msgspec.DecodeError, UnicodeDecodeError):
        return msgspec.json.decode(root.read(key), type=LastLoad)
    return None
