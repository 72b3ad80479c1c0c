"""A candidate file as a reader sees it: its bytes, and the status, rejects, repairs and doubts of reading it."""

from __future__ import annotations

import gzip
import io
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import islice
from typing import TYPE_CHECKING, Any, BinaryIO, Literal, NamedTuple, cast

import msgspec
import xxhash

from runlake.common.redaction import redact_key, redact_text
from runlake.pipelines.discover.sources import open_listed
from runlake.pipelines.model.doubts import LONGEST_LINE, SAMPLE_LINES, Doubt, Exemption, Fix, Kind
from runlake.pipelines.model.formats import Format
from runlake.pipelines.model.listing import Listed
from runlake.pipelines.model.provenance import Provenance
from runlake.pipelines.model.rows import FileRow, Row
from runlake.pipelines.model.templates import TemplateReport
from runlake.pipelines.settings import NO_FILE_SETTINGS, FileSettings

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

HEAD_BYTES = 64 << 10
MAX_DOCUMENT_BYTES = 1 << 30
"""The size of the largest file that is parsed whole rather than streamed."""
MAX_LINE_BYTES = 64 << 20
MAX_EXPANSION = 200
MAX_NESTING = 64
MAX_METRICS = 50_000
REJECT_SAMPLE = 100
"""How many rejects of a file are kept with their position and text. Later ones are only counted."""
RAW_CHARACTERS = 200

_HELD_BYTES = 8 << 20
"""A file up to this size is kept in memory while it is read."""
_BLOCK_BYTES = 4 << 20
_FREE_EXPANSION_BYTES = 32 << 20
_GZIP = b"\x1f\x8b"
_redacted_reason = lru_cache(maxsize=256)(redact_text)


FileStatus = Literal["loaded", "skipped", "quarantined", "missing"]


class Unreadable(Exception):
    """The file looks like a log and cannot be read. The message says what is wrong, where, and what to do."""


class Busy(Unreadable):
    """The file is locked or changing, so it cannot be read now. The next load tries again."""


class NotALog(Exception):
    """The file is not a training log, and is skipped. The message says what it is instead."""


class Reject(NamedTuple):
    """A row or cell that was not loaded, with the reason. It stands for `times` such rows or cells."""

    line: int | None
    byte_offset: int | None
    key: str | None
    raw: str | None
    reason: str
    times: int


def carry_rejects(stored: Sequence[Reject], before: Sequence[Reject], now: Sequence[Reject]) -> list[Reject] | None:
    """Return the `stored` rejects, with each count increased by its growth from the excerpt `before` to `now`.

    Return None if the excerpts differ in more than their counts, or if a count matches no single stored reject.
    """
    if [each._replace(times=0) for each in before] != [each._replace(times=0) for each in now]:
        return None
    rejects = list(stored)
    for was, has in zip(before, now, strict=True):
        if more := has.times - was.times:
            alike = [at for at, each in enumerate(rejects) if (each.key, each.reason) == (has.key, has.reason)]
            if len(alike) != 1:
                return None
            rejects[alike[0]] = rejects[alike[0]]._replace(times=rejects[alike[0]].times + more)
    return rejects


class JobOutput(NamedTuple):
    """How a job ended, according to the last lines of its output."""

    error: str | None = None
    cause: int = 0
    """How near the error is to the root cause, as a `job_failures.Cause`."""
    is_finished: bool = False
    is_requeued: bool = False


@dataclass(eq=False)
class File:
    """A listed file, with access to its bytes and a record of how reading it went."""

    listed: Listed
    settings: FileSettings = NO_FILE_SETTINGS
    known: FileRow | None = None
    """The file's row in the `files` table from an earlier load."""
    neighbours: Sequence[File] = field(default=(), repr=False)
    """All files of the run folder, including this one, in the order of reading: largest first."""
    cache: dict[str, Any] = field(default_factory=dict, repr=False)
    """Data that a reader keeps for use while it reads the neighbours. It is emptied once the folder has been read."""
    format: Format | None = None
    status: FileStatus = "skipped"
    reason: str | None = "it holds no points."
    retry: bool = False
    """Whether the next load reads the file again even if it is unchanged."""
    outage: str | None = None
    """The error of a remote store that kept failing. Unlike a faulty file, that is an error of the load."""
    warning: str | None = None
    """A warning to show in the load's report."""
    job_output: JobOutput | None = None
    """How the job ended. Set if the file is named like a job's output, whether or not it is a log."""
    provenance: Provenance | None = None
    """How the run was launched, if the file is a job's output or a sidecar that records this."""
    scores: Sequence[Row] = ()
    """The file's rows for the `benchmarks` table, if it holds a model's scores rather than a log."""
    templates: Sequence[TemplateReport] = ()
    """How each kind of line was interpreted, if the file was read as console output. It may still have given no log."""
    checksums: str | None = None
    """For a tracker's database: each run's checksum, as JSON, so that the next load can skip the unchanged runs."""
    repairs: list[str] = field(default_factory=list)
    doubts: list[Doubt] = field(default_factory=list)
    unused_settings: list[str] = field(default_factory=list)
    rejected: int = 0
    """How many rows and cells were faulty."""
    _sample: list[Reject] = field(default_factory=list)
    _beyond_sample: Counter[str] = field(default_factory=Counter)

    @property
    def path(self) -> str:
        """The absolute path or URL, with `/`."""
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

    @cached_property
    def ends_lines(self) -> bool | None:
        """Return whether the last byte is a line end, without which the last line may be truncated.

        Return None if that does not matter or cannot be seen: the format shows truncation itself, or is not plain text.
        """
        if not (self.format and self.format.has_plain_lines and self.is_plain_text):
            return None
        return self.stored_bytes(max(self.size - 1, 0), self.size) in (b"\r", b"\n")

    def stored_bytes(self, start: int, end: int) -> bytes:
        """Return a range of the bytes as they are stored, without decompressing them."""
        if self._held is not None:
            return self._held[start:end]
        with self._open_stored() as stream:
            stream.seek(start)
            return stream.read(end - start)

    def end_at(self, size: int) -> None:
        """Treat the file as only its first `size` stored bytes, and forget what reading it has recorded so far."""
        held = self._held
        for name in ("head", "digest", "_digests", "has_only_grown", "ends_lines"):
            self.__dict__.pop(name, None)
        self.size, self._held = size, held and held[:size]
        self.cache, self.repairs, self.doubts, self.unused_settings = {}, [], [], []
        self.set_rejects([], 0)

    def with_content(self, content: bytes, digest: int) -> File:
        """Return a new `File` with this path and these settings, but with the given `content` and `digest`."""
        other = File(self.listed._replace(size=len(content)), self.settings)
        other._held, other.digest = content, digest
        return other

    @contextmanager
    def read_as(self, content: bytes) -> Iterator[None]:
        """Make `head` and `open` return `content` within the block, such as the CSV text made from a binary table."""
        stored = self._held, self.head
        self._held, self.head = content, content[:HEAD_BYTES]
        try:
            yield
        finally:
            self._held, self.head = stored

    @contextmanager
    def with_settings(self, **implied: Any) -> Iterator[None]:
        """Override the file's settings within the block, with values that its format implies."""
        own, self.settings = self.settings, msgspec.structs.replace(self.settings, **implied)
        try:
            yield
        finally:
            self.settings = own

    def mark_loaded(self) -> None:
        """Set the status to loaded, unless the file is quarantined: one run of a database can fail while others load."""
        if self.status != "quarantined":
            self.status, self.reason = "loaded", None

    def repaired(self, name: str) -> None:
        """Record that the reader corrected a harmless defect, such as "decimal comma"."""
        if name not in self.repairs:
            self.repairs.append(name)

    def doubt(
        self,
        kind: Kind,
        message: str,
        fix: Fix,
        *,
        lines: Iterable[tuple[int | None, str]] = (),
        count: int = 1,
        unless: Exemption = "",
    ) -> None:
        """Record a doubt that the file was read correctly, with the settings in `fix` that would resolve it.

        Example: `doubt("guessed_split", "No line names a split.", {"split": "eval"})`. A doubt stands whether or not
        the file gives a run. Among doubts of one kind, only the one with the highest `count` is published.
        """
        sample = tuple((number, redact_text(text)[:LONGEST_LINE]) for number, text in islice(lines, SAMPLE_LINES))
        self.doubts.append(Doubt(kind, redact_text(message), dict(fix), sample, count, unless))

    def unused_setting(self, key: str, why: str) -> None:
        """Record why a setting that matches the file has no effect. The load warns of it, and `rejects` keeps it."""
        if (reason := f"the setting `{key}` has no effect: {why}") not in self.unused_settings:
            self.unused_settings.append(reason)
            self.reject(reason, fault=False)

    def reject(
        self,
        reason: str,
        *,
        line: int | None = None,
        byte_offset: int | None = None,
        key: str | None = None,
        raw: str | None = None,
        count: int = 1,
        fault: bool = True,
    ) -> None:
        """Record that `count` rows or cells were not loaded. After `REJECT_SAMPLE` rejects, only count them by reason.

        `fault` is false for valid data that has no place in the tables, such as a column of text.
        """
        self.rejected += count if fault else 0
        reason, key = _redacted_reason(reason), key and redact_key(key)
        if len(self._sample) < REJECT_SAMPLE:
            self._sample.append(Reject(line, byte_offset, key, raw and raw[:RAW_CHARACTERS], reason, count))
        else:
            known = reason in self._beyond_sample or len(self._beyond_sample) < REJECT_SAMPLE
            self._beyond_sample[reason if known else "other reasons"] += count

    def reject_each(
        self,
        reason: str,
        count: int,
        line_and_raw: Callable[[int], tuple[int | None, str | None]],
        *,
        key: str | None = None,
        fault: bool = True,
    ) -> None:
        """Record a separate reject for each of `count` rows or cells.

        `line_and_raw(i)` returns the line number and text of the i-th. It is called only for those that fit the sample.
        """
        for index in range(min(count, REJECT_SAMPLE + 1)):
            line, raw = line_and_raw(index)
            self.reject(
                reason, line=line, key=key, raw=raw, count=1 if index < REJECT_SAMPLE else count - index, fault=fault
            )

    @property
    def rejects(self) -> list[Reject]:
        rest = [Reject(None, None, None, None, reason, count) for reason, count in self._beyond_sample.items()]
        return self._sample + rest

    def set_rejects(self, rejects: Sequence[Reject], faulty: int) -> None:
        self._sample, self._beyond_sample, self.rejected = list(rejects), Counter(), faulty

    def release(self) -> None:
        """Free the bytes that are held in memory. The digest stays available if it has been computed."""
        self.cache.clear()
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
