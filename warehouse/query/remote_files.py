"""A bucket's data files as a file system for DuckDB, which then needs no extension.

The manifest has the files' sizes, and they never change. So the only requests are for bytes that a query reads.
"""

import io
from datetime import UTC, datetime
from functools import cache
from typing import Any

import fsspec
from fsspec.spec import AbstractBufferedFile

from runlake.schemas.stored import STORED, SUMMARIES
from runlake.warehouse.storage.location import STATUS
from runlake.warehouse.storage.manifest import DamageError, DataFile, Snapshot

SMALL_BYTES = 256 << 10
"""A file up to this size is fetched whole, which takes no longer than a request for its footer."""


class RemoteFiles(fsspec.AbstractFileSystem):  # type: ignore[misc]
    """An fsspec file system for one snapshot's data files. Any other `s3://` path in a query is passed on to s3fs."""

    protocol = "s3"
    cachable = False

    def __init__(self, snapshot: Snapshot) -> None:
        super().__init__()
        self._root, self._whole = snapshot.root, cache(self._fetch)
        self._files = {self._strip_protocol(self._root.path(file.path)): file for file in snapshot.manifest.live}

    def glob(self, path: str, **options: Any) -> Any:
        if self._strip_protocol(path) == self._strip_protocol(self._root.path(f"{STATUS}/*.json")):
            return []  # The catalog's `last_loads` is being defined. Only its clients read these files.
        return [path] if self._file(path) else _others().glob(path, **options)

    def info(self, path: str, **options: Any) -> Any:
        file = self._file(path)
        return {"name": path, "size": file.size, "type": "file"} if file else _others().info(path, **options)

    def modified(self, path: str) -> Any:
        return datetime(2000, 1, 1, tzinfo=UTC) if self._file(path) else _others().modified(path)

    def _open(self, path: str, mode: str = "rb", **options: Any) -> Any:
        if not (file := self._file(path)):
            return _others().open(path, mode)
        if mode != "rb":
            raise PermissionError(f"{self._root.path(file.path)} is part of the warehouse.")
        if file.size <= SMALL_BYTES or STORED.get(file.table) in SUMMARIES:
            return io.BytesIO(self._whole(file))
        return AbstractBufferedFile(self, path, size=file.size, cache_type="none")

    def cat_file(self, path: str, start: int, end: int) -> bytes:
        """Fetch a byte range of a data file. fsspec's file object calls this for each read."""
        return self._fetch(self._files[path], range(start, end))

    def _fetch(self, file: DataFile, part: range | None = None) -> bytes:
        try:
            return self._root.read(file.path, part)
        except FileNotFoundError:
            raise DamageError(self._root.path(file.path), "is missing") from None

    def _file(self, path: str) -> DataFile | None:
        return self._files.get(self._strip_protocol(path))


def _others() -> Any:
    return fsspec.filesystem("s3", use_listings_cache=False, default_cache_type="none")
