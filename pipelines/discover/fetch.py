"""Read remote objects. Readers open a file several times, so what is fetched is kept in a temporary folder."""

from __future__ import annotations

import errno
import io
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import BinaryIO

from fsspec.spec import AbstractBufferedFile

from runlake.errors import TransientError
from runlake.pipelines.discover import store
from runlake.pipelines.model.listing import Listed

_REQUESTS_AT_ONCE = 10
_BLOCK_BYTES = 8 << 20
"""An object up to this size is one request. With `_REQUESTS_AT_ONCE`, it bounds the bytes in memory."""
_HEAD_BYTES = 1280 << 10
"""What is fetched of a larger object at first. It is enough for readers to tell whether plain text is a log."""
_BLOCKS_AHEAD = 4
_MAX_FAILURES_IN_A_ROW = 20


class _Downloads(store.Requests):
    """The objects of one batch."""

    def __init__(self) -> None:
        super().__init__(_MAX_FAILURES_IN_A_ROW)
        self.objects: dict[str, _RemoteObject] = {}


_batch: ContextVar[_Downloads] = ContextVar("batch")


@contextmanager
def fetching(files: Sequence[Listed]) -> Iterator[None]:
    """Fetch the files in the background and in this order, for `open_url` to read within the block."""
    with tempfile.TemporaryDirectory(prefix="runlake-") as folder, ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
        batch = _Downloads()
        for number, listed in enumerate({each.location: each for each in files}.values()):
            batch.objects[listed.location] = _RemoteObject(listed, Path(folder, str(number)), pool, batch)
        token = _batch.set(batch)
        try:
            yield
        finally:
            _batch.reset(token)
            batch.cancelled.set()
            pool.shutdown(cancel_futures=True)


def open_url(url: str) -> BinaryIO:
    batch = _batch.get(_Downloads())
    if remote := batch.objects.get(url):
        return remote.open()
    return io.BytesIO(batch.request(url, lambda filesystem, path: filesystem.cat_file(path)))


def url_exists(url: str) -> bool:
    """Tell whether the object exists. Return True if the store could not be asked, so that it is not taken for gone."""
    try:
        _batch.get(_Downloads()).request(url, lambda filesystem, path: filesystem.info(path))
    except (OSError, TransientError) as error:
        return not isinstance(error, FileNotFoundError)
    return True


class _RemoteObject:
    """An object's blocks, each fetched once and kept on disk. Block 0 is all of a small object, or a large one's head.

    fsspec's caches do not fit: those in memory would fetch a large log again for each pass over it, and the one on
    disk returns zeros for a block whose fetch has failed.
    """

    def __init__(self, listed: Listed, stem: Path, pool: Executor, batch: _Downloads) -> None:
        self.listed, self._stem, self._pool, self._request = listed, stem, pool, batch.request
        self._is_small = listed.size <= _BLOCK_BYTES
        self._blocks: dict[int, Future[Path]] = {0: pool.submit(self._fetch, 0)}

    def open(self) -> BinaryIO:
        if self._is_small:
            return self._blocks[0].result().open("rb")
        stream = AbstractBufferedFile(self, self.listed.path, size=self.listed.size, cache_type="none")
        return io.BufferedReader(stream)

    def cat_file(self, path: str, start: int, end: int) -> bytes:
        """Return a byte range, cut off at the end of its block. fsspec's file object calls this for each read."""
        number = (start - _HEAD_BYTES) // _BLOCK_BYTES + 1
        # Fetching ahead starts slowly, since a reader may only be looking a little past the head.
        for ahead in range(number, number + min(number, _BLOCKS_AHEAD)):
            if ahead not in self._blocks and self._start_of(ahead) < self.listed.size:
                self._blocks[ahead] = self._pool.submit(self._fetch, ahead)
        with self._blocks[number].result().open("rb") as block:
            block.seek(start - self._start_of(number))
            return block.read(end - start)

    def _start_of(self, number: int) -> int:
        return number and _HEAD_BYTES + (number - 1) * _BLOCK_BYTES

    def _fetch(self, number: int) -> Path:
        path = self._stem.with_suffix(f".{number}")
        path.write_bytes(self._whole() if self._is_small else self._part(number))
        return path

    def _whole(self) -> bytes:
        # The range leaves room for growth since the listing. Stores refuse a range request for an empty object.
        return self._range(0, 2 * _BLOCK_BYTES) if self.listed.size else b""

    def _part(self, number: int) -> bytes:
        start, end = self._start_of(number), min(self._start_of(number + 1), self.listed.size)
        content = self._range(start, end)
        if len(content) == self.listed.size:
            content = content[start:end]  # A plain web server ignores the range.
        # Blocks from two versions of the object must not be joined into one log.
        if len(content) != end - start or (number and self._has_changed()):
            raise OSError(errno.EAGAIN, "it was replaced while it was being fetched, and the next ingest will read it")
        return content

    def _range(self, start: int, end: int) -> bytes:
        url = self.listed.location
        return bytes(self._request(url, lambda filesystem, path: filesystem.cat_file(path, start=start, end=end)))

    def _has_changed(self) -> bool:
        info = self._request(self.listed.location, lambda filesystem, path: filesystem.info(path))
        signature = store.signature_of(info)
        return signature is not None and signature != self.listed.signature.removesuffix(f"+{self.listed.journal}")
