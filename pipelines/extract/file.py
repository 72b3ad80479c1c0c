"""A candidate file as a reader sees it: its bytes, and the status, rejects, repairs and doubts of reading it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import islice
from typing import Any, Literal, NamedTuple

import msgspec

from runlake.common.redaction import redact_key, redact_text
from runlake.pipelines.extract.content import FileContent
from runlake.pipelines.extract.rejects import RAW_CHARACTERS, REJECT_SAMPLE, Reject
from runlake.pipelines.model.doubts import LONGEST_LINE, SAMPLE_LINES, Doubt, DoubtKind, Exemption, Fix
from runlake.pipelines.model.formats import Format
from runlake.pipelines.model.provenance import Provenance
from runlake.pipelines.model.rows import Row
from runlake.pipelines.model.templates import TemplateReport

FileStatus = Literal["loaded", "skipped", "quarantined", "missing"]

_redacted_reason = lru_cache(maxsize=256)(redact_text)


class JobOutput(NamedTuple):
    """How a job ended, according to the last lines of its output."""

    error: str | None = None
    cause: int = 0
    """How near the error is to the root cause, as a `job_failures.Cause`."""
    is_finished: bool = False
    is_requeued: bool = False


@dataclass(eq=False)
class File(FileContent):
    """A listed file, with access to its bytes and a record of how reading it went."""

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

    @cached_property
    def ends_lines(self) -> bool | None:
        """Return whether the last byte is a line end, without which the last line may be truncated.

        Return None if that does not matter or cannot be seen: the format shows truncation itself, or is not plain text.
        """
        if not (self.format and self.format.has_plain_lines and self.is_plain_text):
            return None
        return self.stored_bytes(max(self.size - 1, 0), self.size) in (b"\r", b"\n")

    def end_at(self, size: int) -> None:
        """Treat the file as only its first `size` stored bytes, and forget what reading it has recorded so far."""
        super().end_at(size)
        self.__dict__.pop("ends_lines", None)
        self.cache, self.repairs, self.doubts, self.unused_settings = {}, [], [], []
        self.set_rejects([], 0)

    def with_content(self, content: bytes, digest: int) -> File:
        """Return a new `File` with this path and these settings, but with the given `content` and hash, `digest`."""
        other = File(self.listed._replace(size=len(content)), self.settings)
        other._held, other.digest = content, digest
        return other

    @contextmanager
    def with_settings(self, **implied: Any) -> Iterator[None]:
        """Override the file's settings within the block, with values that its format implies."""
        own, self.settings = self.settings, msgspec.structs.replace(self.settings, **implied)
        try:
            yield
        finally:
            self.settings = own

    def mark_loaded(self) -> None:
        """Mark the file as loaded, unless it is quarantined: a database can have both failed and loaded runs."""
        if self.status != "quarantined":
            self.status, self.reason = "loaded", None

    def repaired(self, name: str) -> None:
        """Record that the reader corrected a harmless defect, such as "decimal comma"."""
        if name not in self.repairs:
            self.repairs.append(name)

    def doubt(
        self,
        kind: DoubtKind,
        message: str,
        fix: Fix,
        *,
        lines: Iterable[tuple[int | None, str]] = (),
        count: int = 1,
        unless: Exemption = "",
    ) -> None:
        """Record a doubt that the file was read correctly, with the settings in `fix` that would resolve it.

        Example: `doubt("guessed_split", "No line names a split.", {"split": "eval"})`. A doubt stands whether or not
        the file gives a run. Among doubts of one kind, only the one with the highest `count` is published. `lines` are
        examples, each a line number and its text. `unless` names a condition that dismisses the doubt at the commit.
        """
        sample = tuple((number, redact_text(text)[:LONGEST_LINE]) for number, text in islice(lines, SAMPLE_LINES))
        self.doubts.append(Doubt(kind, redact_text(message), dict(fix), sample, count, unless))

    def unused_setting(self, key: str, why: str) -> None:
        """Record why a setting for this file has no effect. The load warns of it, and `rejects` keeps it."""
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
        """Free the bytes that are held in memory, and the reader's cache."""
        super().release()
        self.cache.clear()
