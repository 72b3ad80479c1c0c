"""A tracker's database as a file of many runs, of which only the changed ones need be read.

Its reader gives a checksum for each run. The database's row in `files` keeps these with each run's rejects, so that
the row comes out the same whichever runs were read.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from copy import copy
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import msgspec
import numpy as np
import xxhash

from runlake.common.redaction import redact_raw
from runlake.pipelines.extract.file import REJECT_SAMPLE, File, Reject, carry_rejects
from runlake.pipelines.extract.parsers.checksums import Checksums

EXCERPT_ROWS = 4096
"""How many metric rows of a long run are read on each side of its middle."""
_MIXER = np.uint64(0x9E3779B97F4A7C15)


class Rows(NamedTuple):
    """A run's metric rows."""

    size: int
    digest: int
    """A sum of hashes, one for each row."""
    source: int
    """What its points are stored with in place of the file's digest. It stays the same while rows are only added."""


class Reading(msgspec.Struct, omit_defaults=True):
    """What came of reading one run."""

    checksum: int
    rows: Rows | None
    last_row: int = 0
    """The database's last metric row at the time."""
    is_loaded: bool = True
    rejects: list[Reject] = []
    is_counted: bool = False
    """Whether its rejects are only counts by reason, as they came after the file's sample was full."""
    faulty: int = 0
    repairs: list[str] = []
    samples: int = 0
    """How many rows it had in a table of statistics of the machine. They are added to its checksum."""


@dataclass(eq=False)
class Store(File):
    """A file that may be a database. Runs are known by the `part` of their logs."""

    may_skip: set[str] = field(default_factory=set)
    """The runs that need not be read if their checksums are as they were."""
    current: dict[str, int] = field(default_factory=dict)
    """The checksum of each run that it holds now, in the order of reading."""
    shares: dict[str, Store] = field(default_factory=dict)
    """For each run that was read, a copy of this file that takes its status and rejects."""
    excerpts: dict[str, tuple[Store, Store]] | None = None
    """For each long run that has only gained rows: its share without the middle, as it was and as it is.

    None if runs are to be read whole."""
    last_row: int = 0
    is_read: bool = False
    """Whether its reader came to the end of its runs."""
    rows: Rows | None = None
    """In a share, its run's rows: as they were, until they are read."""
    samples: int = 0
    """In a share, how many of its run's rows of statistics of the machine to read."""

    @cached_property
    def earlier(self) -> dict[str, Reading]:
        known = self.known
        return msgspec.json.decode(known.checksums, type=dict[str, Reading]) if known and known.checksums else {}

    @property
    def skipped(self) -> set[str]:
        return self.current.keys() - self.shares.keys() if self.is_read else set()

    def must_read(self, part: str, checksum: int) -> bool:
        earlier = self.earlier.get(part)
        return not (earlier and earlier.checksum == checksum and part in self.may_skip)

    def gather(self) -> bool:
        """Take the status and rejects of all runs. False if that cannot be done without those that were skipped."""
        if not self.is_read:
            return True
        readings = {}
        for part, checksum in self.current.items():
            reading = self._reading(self.shares[part], checksum) if part in self.shares else self.earlier[part]
            is_full = len(self.rejects) >= REJECT_SAMPLE
            if reading.is_counted and not is_full:
                return False
            for each in reading.rejects:
                where = {"line": each.line, "byte_offset": each.byte_offset}
                self.reject(each.reason, **where, key=each.key, raw=each.raw, count=each.times, fault=False)
            self.rejected += reading.faulty
            self.repairs += [name for name in reading.repairs if name not in self.repairs]
            readings[part] = _counted(reading) if is_full and reading.rejects else reading
        if any(reading.is_loaded for reading in readings.values()):
            self.mark_loaded()
        self.checksums = msgspec.json.encode(readings).decode()
        return self.status == "loaded" or not self.skipped

    def _reading(self, share: Store, checksum: int) -> Reading:
        if share.status != "loaded" and self.status != "quarantined":
            self.status, self.reason, self.retry = share.status, share.reason, share.retry
        rejects = [
            each._replace(key=_valid(each.key), raw=_valid(redact_raw(each.key, each.raw))) for each in share.rejects
        ]
        is_loaded = share.status == "loaded"
        outcome = is_loaded, rejects, False, share.rejected, share.repairs
        return Reading(checksum, share.rows, self.last_row, *outcome, share.samples)

    def read_on(self, part: str) -> bool:
        """Add what its excerpts show to the earlier reading of a run. False if they have faults of a new kind."""
        assert self.excerpts is not None
        reading, (before, now) = self.earlier[part], (self._reading(each, 0) for each in self.excerpts[part])
        if reading.is_counted:
            before, now = _counted(before), _counted(now)
        rejects = carry_rejects(reading.rejects, before.rejects, now.rejects)
        if rejects is None or not (reading.rows and before.rows and now.rows and {*now.repairs} <= {*reading.repairs}):
            return False
        size, digest = (reading.rows[at] + now.rows[at] - before.rows[at] for at in (0, 1))
        self.earlier[part] = msgspec.structs.replace(
            reading,
            checksum=self.current[part],
            rows=Rows(size, digest % 2**64, reading.rows.source),
            last_row=self.last_row,
            rejects=rejects,
            samples=now.samples,
            faulty=reading.faulty + now.faulty - before.faulty,
        )
        return True

    def share(self, digest: int, rows: Rows | None = None, samples: int = 0) -> Store:
        share = copy(self)
        share.samples = samples
        share.cache, share.repairs, share.rows, share.digest = {}, [], rows, digest
        share.set_rejects([], 0)
        share.release()
        return share


def changed_runs(file: File, parts: Iterable[str], checksums: Checksums) -> Iterator[tuple[str, File, str]]:
    """The runs to read, each with the file to give its log, and a condition in SQL on its metric rows."""
    if not isinstance(file, Store) or (found := checksums.of_runs()) is None:
        yield from ((part, file, "true") for part in parts)
        return
    _ = file.digest, file.has_only_grown, file.ends_lines  # Taken once, and not by each copy.
    file.current, file.last_row = {part: found.get(part, 0) for part in parts}, checksums.last_row
    for part, checksum in file.current.items():
        if not file.must_read(part, checksum):
            continue
        earlier, samples = file.earlier.get(part), checksums.samples[part]
        if earlier and earlier.rows and file.excerpts is not None and (middle := _middle(file, part, checksums)):
            file.excerpts[part] = (
                file.share(earlier.rows.source, None, earlier.samples),
                file.share(earlier.rows.source, None, samples),
            )
            for share, last_row in zip(file.excerpts[part], (earlier.last_row, file.last_row), strict=True):
                yield part, share, f"rowid <= {last_row} and rowid not between {middle[0]} and {middle[1]}"
        else:
            digest = xxhash.xxh3_64_intdigest(ascii((file.digest, part)).encode()) >> 1
            file.shares[part] = file.share(digest, earlier.rows if earlier else None, samples)
            yield part, file.shares[part], f"rowid <= {file.last_row}"
    file.is_read = True


def _middle(store: Store, part: str, checksums: Checksums) -> tuple[int, int] | None:
    """The rows that need not be read, if the run is long and has only gained rows."""
    earlier = store.earlier[part]
    if part not in store.may_skip or not earlier.rows or earlier.rows.size < 6 * EXCERPT_ROWS:
        return None
    added = checksums.added_since(earlier.last_row, part) + checksums.samples[part] - earlier.samples
    if (earlier.checksum + added) % 2**64 != store.current[part]:
        return None
    return checksums.middle(earlier.last_row, part, EXCERPT_ROWS)


def note_rows(file: File, *columns: np.ndarray) -> None:
    """Take a run's metric rows in the order of writing, to tell whether they begin with those last read."""
    if isinstance(file, Store) and file.current:
        mixed = np.zeros(len(columns[0]), np.uint64)
        for column in columns:
            mixed = (mixed ^ column.view(np.uint64)) * _MIXER
            mixed ^= mixed >> np.uint64(32)
        if (earlier := file.rows) and int(mixed[: earlier.size].sum()) == earlier.digest:
            file.digest = earlier.source
        file.rows = Rows(len(mixed), int(mixed.sum()), file.digest)


def hashes(values: Iterable[object]) -> np.ndarray:
    """A column of text or bytes for `note_rows`."""
    encoded = (value if isinstance(value, bytes) else str(value).encode() for value in values)
    return np.fromiter(map(xxhash.xxh3_64_intdigest, encoded), np.uint64)


def _counted(reading: Reading) -> Reading:
    counts: Counter[str] = Counter()
    for each in reading.rejects:
        counts[each.reason] += each.times
    rejects = [Reject(None, None, None, None, reason, count) for reason, count in counts.items()]
    return msgspec.structs.replace(reading, rejects=rejects, is_counted=True)


def _valid(text: str | None) -> str | None:
    # JSON can spell half a surrogate pair, which UTF-8 cannot.
    return text and text.encode(errors="backslashreplace").decode()
