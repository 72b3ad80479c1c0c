"""Read only the runs of a tracker's database that have changed since the last load.

The reader gives a checksum for each run. The database's row in `files` keeps each run's checksum and rejects, so that
the row comes out the same whichever runs were read. Each run is read through its own copy of the `DatabaseFile`, called
a *run file*, which collects that run's status and rejects.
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
from runlake.pipelines.extract.file import File
from runlake.pipelines.extract.parsers.checksums import Checksums
from runlake.pipelines.extract.parsers.json_text import valid_unicode
from runlake.pipelines.extract.rejects import REJECT_SAMPLE, Reject, carry_rejects

EXCERPT_ROWS = 4096
"""How many metric rows of a long run are read on each side of its middle."""
_MIXER = np.uint64(0x9E3779B97F4A7C15)


class RowsFingerprint(NamedTuple):
    """A fingerprint of a run's metric rows, which shows whether a later reading begins with the same rows."""

    size: int
    digest: int
    """A sum of hashes, one for each row."""
    source: int
    """The digest that the run's points are stored with, in place of the file's. Appending rows does not change it."""


class RunOutcome(msgspec.Struct, omit_defaults=True):
    """The outcome of reading one run. It is stored as JSON in the `checksums` column, so the field names are fixed."""

    checksum: int
    rows: RowsFingerprint | None
    last_row: int = 0
    """The rowid of the database's last metric row when the run was read."""
    is_loaded: bool = True
    rejects: list[Reject] = []
    is_counted: bool = False
    """Whether `rejects` holds only counts by reason, because the file's sample of rejects was already full."""
    faulty: int = 0
    repairs: list[str] = []
    samples: int = 0
    """How many rows the run had in the table of system metrics. This number is added to its checksum."""


@dataclass(eq=False)
class DatabaseFile(File):
    """A file that may be a tracker's database, or a run file: a copy of that object through which one run is read.

    Runs are keyed by `Log.part`, the run's id within the database.
    """

    may_skip: set[str] = field(default_factory=set)
    """The runs that need not be read if their checksums are unchanged."""
    current_checksums: dict[str, int] = field(default_factory=dict)
    """The checksum of each run that the database holds now, in the order of reading."""
    run_files: dict[str, DatabaseFile] = field(default_factory=dict)
    """For each run that was read in full, a copy of this file that collects the run's status and rejects."""
    excerpts: dict[str, tuple[DatabaseFile, DatabaseFile]] | None = None
    """For each long run that has only gained rows: run files for its excerpt at the last load, and for its excerpt now.

    None if all runs must be read in full.
    """
    last_row: int = 0
    is_read: bool = False
    """Whether the reader has gone through all of the database's runs."""
    loaded_rows: int = 0
    """How many metric rows were loaded without a fault, over all runs, read or skipped."""
    rows: RowsFingerprint | None = None
    """In a run file: the fingerprint of the run's rows. It is that of the last load until the rows have been read."""
    samples: int = 0
    """In a run file: how many of the run's rows of system metrics to read."""

    @cached_property
    def earlier(self) -> dict[str, RunOutcome]:
        """Return the outcome of reading each run at an earlier load."""
        known = self.known
        return msgspec.json.decode(known.checksums, type=dict[str, RunOutcome]) if known and known.checksums else {}

    @property
    def skipped(self) -> set[str]:
        return self.current_checksums.keys() - self.run_files.keys() if self.is_read else set()

    def must_read(self, part: str, checksum: int) -> bool:
        earlier = self.earlier.get(part)
        return not (earlier and earlier.checksum == checksum and part in self.may_skip)

    def gather(self) -> bool:
        """Combine the status, rejects and repairs of all runs, read or skipped, into those of the database.

        Return False if that cannot be done without reading the skipped runs.
        """
        if not self.is_read:
            return True
        outcomes = {}
        for part, checksum in self.current_checksums.items():
            outcome = self._outcome_of(self.run_files[part], checksum) if part in self.run_files else self.earlier[part]
            is_full = len(self.rejects) >= REJECT_SAMPLE
            if outcome.is_counted and not is_full:
                return False
            for each in outcome.rejects:
                where = {"line": each.line, "byte_offset": each.byte_offset}
                self.reject(each.reason, **where, key=each.key, raw=each.raw, count=each.times, fault=False)
            self.rejected += outcome.faulty
            self.loaded_rows += max(outcome.rows.size - outcome.faulty, 0) if outcome.rows else 0
            self.repairs += [name for name in outcome.repairs if name not in self.repairs]
            outcomes[part] = _as_counts(outcome) if is_full and outcome.rejects else outcome
        if any(outcome.is_loaded for outcome in outcomes.values()):
            self.mark_loaded()
        self.checksums = msgspec.json.encode(outcomes).decode()
        return self.status == "loaded" or not self.skipped

    def _outcome_of(self, run_file: DatabaseFile, checksum: int) -> RunOutcome:
        """Return the outcome of reading one run. If the run failed, copy its status to the database."""
        if run_file.status != "loaded" and self.status != "quarantined":
            self.status, self.reason, self.retry = run_file.status, run_file.reason, run_file.retry
        rejects = list(map(_storable, run_file.rejects))
        is_loaded = run_file.status == "loaded"
        fields = is_loaded, rejects, False, run_file.rejected, run_file.repairs
        return RunOutcome(checksum, run_file.rows, self.last_row, *fields, run_file.samples)

    def read_on(self, part: str) -> bool:
        """Update a run's stored outcome with the rows and rejects that its two excerpts show to be new.

        `part` is the run's id in the database. The excerpts are its rows, without the middle ones, at the last load and
        now. Return False if the new rows have rejects or repairs of a new kind, so that the run must be read in full.
        """
        assert self.excerpts is not None
        outcome, (before, now) = self.earlier[part], (self._outcome_of(each, 0) for each in self.excerpts[part])
        if outcome.is_counted:
            before, now = _as_counts(before), _as_counts(now)
        rejects = carry_rejects(outcome.rejects, before.rejects, now.rejects)
        if rejects is None or not (outcome.rows and before.rows and now.rows and {*now.repairs} <= {*outcome.repairs}):
            return False
        size, digest = (outcome.rows[at] + now.rows[at] - before.rows[at] for at in (0, 1))
        self.earlier[part] = msgspec.structs.replace(
            outcome,
            checksum=self.current_checksums[part],
            rows=RowsFingerprint(size, digest % 2**64, outcome.rows.source),
            last_row=self.last_row,
            rejects=rejects,
            samples=now.samples,
            faulty=outcome.faulty + now.faulty - before.faulty,
        )
        return True

    def run_file(self, digest: int, rows: RowsFingerprint | None = None, samples: int = 0) -> DatabaseFile:
        """Return a copy of this file, with no rejects or repairs, through which to read one run.

        `digest` stands in for the file's content hash on the run's points. `rows` is the run's fingerprint from the
        last load, and `samples` its number of rows of system metrics.
        """
        run_file = copy(self)
        run_file.samples = samples
        run_file.cache, run_file.repairs, run_file.rows, run_file.digest = {}, [], rows, digest
        run_file.set_rejects([], 0)
        run_file.release()
        return run_file


def changed_runs(file: File, parts: Iterable[str], checksums: Checksums) -> Iterator[tuple[str, File, str]]:
    """Yield, for each run that must be read: its id, the `File` for its log, and a SQL filter on its metric rows.

    `parts` are the ids of all runs in the database. A long run that has only gained rows is read without its middle
    rows, and is yielded twice: as it was at the last load, and as it is now.
    """
    if not isinstance(file, DatabaseFile) or (found := checksums.of_runs()) is None:
        yield from ((part, file, "true") for part in parts)
        return
    _ = file.digest, file.has_only_grown, file.ends_lines  # Cached once, and not by each run file.
    file.current_checksums, file.last_row = {part: found.get(part, 0) for part in parts}, checksums.last_row
    for part, checksum in file.current_checksums.items():
        if not file.must_read(part, checksum):
            continue
        earlier, samples = file.earlier.get(part), checksums.samples[part]
        if earlier and earlier.rows and file.excerpts is not None and (middle := _unread_rowids(file, part, checksums)):
            file.excerpts[part] = (
                file.run_file(earlier.rows.source, None, earlier.samples),
                file.run_file(earlier.rows.source, None, samples),
            )
            for run_file, last_row in zip(file.excerpts[part], (earlier.last_row, file.last_row), strict=True):
                yield part, run_file, f"rowid <= {last_row} and rowid not between {middle[0]} and {middle[1]}"
        else:
            digest = xxhash.xxh3_64_intdigest(ascii((file.digest, part)).encode()) >> 1
            file.run_files[part] = file.run_file(digest, earlier.rows if earlier else None, samples)
            yield part, file.run_files[part], f"rowid <= {file.last_row}"
    file.is_read = True


def _unread_rowids(database: DatabaseFile, part: str, checksums: Checksums) -> tuple[int, int] | None:
    """Return the range of rowids that need not be read, if the run is long and has only gained rows.

    Otherwise return None. `part` is the run's id in the database.
    """
    earlier = database.earlier[part]
    if part not in database.may_skip or not earlier.rows or earlier.rows.size < 6 * EXCERPT_ROWS:
        return None
    added = checksums.added_since(earlier.last_row, part) + checksums.samples[part] - earlier.samples
    if (earlier.checksum + added) % 2**64 != database.current_checksums[part]:
        return None
    return checksums.middle(earlier.last_row, part, EXCERPT_ROWS)


def fingerprint_rows(file: File, *columns: np.ndarray) -> None:
    """Fingerprint a run's metric rows, given as 64-bit columns in the order of writing, and store that in `file.rows`.

    If the rows begin with those of the last load, `file.digest` is set back to its value at that load. That hash is the
    source that the run's points are stored with, and is distinct from the fingerprint.
    """
    if isinstance(file, DatabaseFile) and file.current_checksums:
        mixed = np.zeros(len(columns[0]), np.uint64)
        for column in columns:
            mixed = (mixed ^ column.view(np.uint64)) * _MIXER
            mixed ^= mixed >> np.uint64(32)
        if (earlier := file.rows) and int(mixed[: earlier.size].sum()) == earlier.digest:
            file.digest = earlier.source
        file.rows = RowsFingerprint(len(mixed), int(mixed.sum()), file.digest)


def hash_column(values: Iterable[object]) -> np.ndarray:
    """Hash each text or bytes value to 64 bits, which makes a column for `fingerprint_rows`."""
    encoded = (value if isinstance(value, bytes) else str(value).encode() for value in values)
    return np.fromiter(map(xxhash.xxh3_64_intdigest, encoded), np.uint64)


def _as_counts(outcome: RunOutcome) -> RunOutcome:
    """Return the outcome with its rejects reduced to one count for each reason."""
    counts: Counter[str] = Counter()
    for each in outcome.rejects:
        counts[each.reason] += each.times
    rejects = [Reject(None, None, None, None, reason, count) for reason, count in counts.items()]
    return msgspec.structs.replace(outcome, rejects=rejects, is_counted=True)


def _storable(reject: Reject) -> Reject:
    """Return the reject with its secrets redacted, and its text valid as UTF-8."""
    key, raw = (text and valid_unicode(text) for text in (reject.key, redact_raw(reject.key, reject.raw)))
    return reject._replace(key=key, raw=raw)
