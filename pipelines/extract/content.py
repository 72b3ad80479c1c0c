"""Read a listed file's bytes, wherever it is stored and whether or not it is gzipped, and hash them."""

from __future__ import annotations

import gzip
import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, BinaryIO, cast

import xxhash

from runlake.pipelines.discover.sources import open_listed
from runlake.pipelines.extract.errors import Unreadable
from runlake.pipelines.extract.limits import MAX_DOCUMENT_BYTES, MAX_EXPANSION
from runlake.pipelines.model.listing import Listed
from runlake.pipelines.model.rows import FileRow
from runlake.pipelines.settings import NO_FILE_SETTINGS, FileSettings

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

HEAD_BYTES = 64 << 10
"""How much of a file's start the formats see when they decide whether to claim it."""

_HELD_BYTES = 8 << 20
"""A file up to this size is kept in memory while it is read."""
_BLOCK_BYTES = 4 << 20
_FREE_EXPANSION_BYTES = 32 << 20
_GZIP = b"\x1f\x8b"


@dataclass(eq=False)
class FileContent:
    """A listed file and its bytes. `File` adds the record of how reading it went."""

    listed: Listed
    settings: FileSettings = NO_FILE_SETTINGS
    known: FileRow | None = None
    """The file's row in the `files` table from an earlier load."""

    @property
    def path(self) -> str:
        """Return the absolute path or URL, with `/` as the separator."""
        return self.listed.path

    @property
    def folder(self) -> str:
        return self.path.rpartition("/")[0]

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def was_loaded(self) -> bool:
        """Return whether an earlier load took points from a file at this path."""
        return self.known is not None and self.known.digest is not None

    @cached_property
    def head(self) -> bytes:
        """Return the first `HEAD_BYTES` of the content, decompressed."""
        if (content := self._plain) is not None:
            return content[:HEAD_BYTES]
        with self.open() as stream:
            return stream.read(HEAD_BYTES)

    @contextmanager
    def open(self) -> Iterator[BinaryIO]:
        """Open the content as a buffered stream, decompressed. A truncated gzip stream ends without an error."""
        with self._open_stored() as stream:
            zipped = stream.read(2) == _GZIP
            stream.seek(0)
            yield cast(BinaryIO, io.BufferedReader(_Unzipped(stream), HEAD_BYTES)) if zipped else stream

    def read_document(self) -> bytes:
        """Return the whole content, decompressed, for formats that cannot be streamed."""
        if (content := self._plain) is not None:
            return content
        with self.open() as stream:
            # Measure the size first, so that a small gzip file that expands to a huge document costs no memory.
            size = self.listed.size if stream.seekable() else 0
            while not stream.seekable() and size <= MAX_DOCUMENT_BYTES and (block := stream.read(_BLOCK_BYTES)):
                size += len(block)
        if size > MAX_DOCUMENT_BYTES:
            raise Unreadable("it is past the limit of 1 GiB for one document. Write it as JSON Lines, which streams.")
        with self.open() as stream:
            return stream.read()

    @cached_property
    def digest(self) -> int:
        """Return a hash of the stored bytes, without decompressing them."""
        return self._digests[1]

    @cached_property
    def size(self) -> int:
        """Return the number of stored bytes that this load reads. Bytes that are appended meanwhile are ignored."""
        return self.listed.size if self._held is None else len(self._held)

    @cached_property
    def has_only_grown(self) -> bool:
        """Return whether the file begins with the bytes that were last loaded from it, and has more after them."""
        size = self.known.digest_size if self.known else None
        return bool(self.known and size is not None and size < self.size and self._digests[0] == self.known.digest)

    @property
    def is_compressed(self) -> bool:
        return self.stored_bytes(0, len(_GZIP)) == _GZIP

    @property
    def is_plain_text(self) -> bool:
        """Return whether line ends can be found in the stored bytes, which rules out gzip, UTF-16 and binary files."""
        return b"\0" not in self.stored_bytes(0, 512) and not self.is_compressed

    def stored_bytes(self, start: int, end: int) -> bytes:
        """Return a range of the bytes as they are stored, without decompressing them."""
        if self._held is not None:
            return self._held[start:end]
        with self._open_stored() as stream:
            stream.seek(start)
            return stream.read(end - start)

    @contextmanager
    def read_as(self, content: bytes) -> Iterator[None]:
        """Make `head` and `open` return `content` within the block, such as the CSV text made from a binary table."""
        stored = self._held, self.head
        self._held, self.head = content, content[:HEAD_BYTES]
        try:
            yield
        finally:
            self._held, self.head = stored

    def end_at(self, size: int) -> None:
        """Treat the file as only its first `size` stored bytes from now on."""
        held = self._held
        for name in ("head", "digest", "_digests", "has_only_grown"):
            self.__dict__.pop(name, None)
        self.size, self._held = size, held and held[:size]

    def release(self) -> None:
        """Free the bytes that are held in memory. `digest` stays available if it has been computed."""
        for name in ("_held", "head"):
            self.__dict__.pop(name, None)

    @cached_property
    def _digests(self) -> tuple[int, int]:
        """Return two hashes: of the file's prefix that is as long as what was last loaded, and of the whole file."""
        digest, found, done = xxhash.xxh3_64(self.listed.journal.encode()), [], 0
        with self._open_stored() as stream:
            for end in min((self.known and self.known.digest_size) or 0, self.size), self.size:
                while done < end and (block := stream.read(min(end - done, _BLOCK_BYTES))):
                    digest.update(block)
                    done += len(block)
                found.append(digest.intdigest() >> 1)
        return found[0], found[1]

    @cached_property
    def _held(self) -> bytes | None:
        # A small file is read once, so that its digest and its points come from the same bytes.
        if self.listed.size > _HELD_BYTES:
            return None
        with open_listed(self.listed) as stream:
            # Asking for much more than the file holds costs as much as reading it.
            content = stream.read(self.listed.size + 1)
            return content if len(content) <= self.listed.size else content + stream.read(_HELD_BYTES)

    @property
    def _plain(self) -> bytes | None:
        """Return the content if it is held in memory and not compressed, or else None."""
        return None if self._held is None or self._held.startswith(_GZIP) else self._held

    @contextmanager
    def _open_stored(self) -> Iterator[BinaryIO]:
        if self._held is not None:
            yield io.BytesIO(self._held)
        else:
            with open_listed(self.listed) as stream:
                yield cast(BinaryIO, io.BufferedReader(_Bounded(stream, self.size), HEAD_BYTES))


class _Bounded(io.RawIOBase):
    """A stream that ends at the size that the file had when it was listed, however far it has grown since."""

    def __init__(self, stream: BinaryIO, size: int) -> None:
        self._stream, self._size = stream, size

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        if whence == io.SEEK_END:
            return self._stream.seek(self._size + offset)
        return self._stream.seek(offset, whence)

    def readinto(self, buffer: WriteableBuffer) -> int:
        room = memoryview(buffer)[: max(0, self._size - self._stream.tell())]
        return cast(io.BufferedReader, self._stream).readinto(room)


class _Unzipped(io.RawIOBase):
    """A gzip stream, decompressed. It ends quietly if truncated, and refuses to expand beyond `MAX_EXPANSION` times."""

    def __init__(self, stream: BinaryIO) -> None:
        self._stored, self._stream = stream, gzip.GzipFile(fileobj=stream)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: WriteableBuffer) -> int:
        if (size := self._stream.tell()) > _FREE_EXPANSION_BYTES and size > MAX_EXPANSION * self._stored.tell():
            raise Unreadable(
                f"it expands past the limit of {MAX_EXPANSION} times its size, which logs do not. "
                "If it is a log, decompress it."
            )
        try:
            return self._stream.readinto1(buffer)
        except EOFError:
            return 0
        except (gzip.BadGzipFile, zlib.error) as error:
            raise Unreadable(f"its gzip data is damaged ({error}). Compress the original again.") from None
