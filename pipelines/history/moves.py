"""Finds the stored segment that a log at a new path was moved from."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from functools import cached_property
from itertools import islice

import numpy as np
import pyarrow as pa

from runlake.pipelines.discover.sources import exists, list_local
from runlake.pipelines.extract.file import File
from runlake.pipelines.extract.read import read_files
from runlake.pipelines.extract.registry import FORMATS, logs_of
from runlake.pipelines.history.coverage import logged
from runlake.pipelines.history.stored import read_segments, segment_rows
from runlake.pipelines.link import thresholds
from runlake.pipelines.link.compare import attempts
from runlake.pipelines.link.compare.params import settings_differ
from runlake.pipelines.link.compare.resumes import resume_fit
from runlake.pipelines.link.launches import are_numbered_alike
from runlake.pipelines.model import layout
from runlake.pipelines.model.listing import is_url
from runlake.pipelines.model.rows import RunRow, to_typed_rows
from runlake.pipelines.model.segment import Segment
from runlake.pipelines.model.training import last_step
from runlake.pipelines.normalize.folder import normalize_logs
from runlake.pipelines.settings import Settings
from runlake.schemas.stored import RUNS
from runlake.warehouse.storage.manifest import Snapshot

_MAX_TRIED = 64
_READ_AHEAD_RUNS = 128
_READ_AHEAD_POINTS = 1 << 20


def has_moved(old: Segment, new: Segment) -> bool:
    """Return whether `new` is the log of `old` at another path: it has the same bytes, or all the points of `old`."""
    before, now = logged(old.training), new.training
    if settings_differ(before, now) or old.row.format != new.row.format:
        return False
    if not before.curves or not now.curves:
        return not before.curves and not now.curves and _has_same_bytes(old.row, new.row)
    if not attempts.overlap(before, now, FORMATS[new.row.format].is_cumulative).agrees:
        return False
    if _has_same_bytes(old.row, new.row):
        return True
    # Another run of a sweep may begin alike, so a log that has grown needs the same name or several points.
    if last_step(now.curves) < last_step(before.curves) or are_numbered_alike(old.row.path, new.row.path):
        return False
    has_same_name = (layout.basename(old.row.path), old.row.part) == (layout.basename(new.row.path), new.row.part)
    return has_same_name or max(map(len, before.curves.values())) >= thresholds.MIN_SHIFTED_MATCH


def goes_on_in(old: Segment, read: Iterable[Segment]) -> bool:
    """Return whether any of `read`, the segments now at the path of `old`, repeats or resumes the points of `old`.

    If one does, the log has not moved, and a matching log elsewhere is a copy.
    """
    return any(
        attempts.overlap(old.training, new.training).agrees or resume_fit(old.training.curves, new.training.curves)
        for new in read
    )


def _move_rank(row: RunRow, new: RunRow) -> tuple[bool, bool, int]:
    """Return a sort key for how likely the stored `row` is to have moved to `new`, likeliest first.

    The same bytes count most, then the same `part` (a run's id within a file of several runs), then the longest common
    path suffix.
    """
    pairs = zip(reversed(row.path.split("/")), reversed(new.path.split("/")), strict=False)
    same_parts = next((count for count, (before, now) in enumerate(pairs) if before != now), 0)
    return not _has_same_bytes(row, new), row.part != new.part, -same_parts


def _has_same_bytes(row: RunRow, new: RunRow) -> bool:
    return any(
        digest in row.digests for path, digest in zip(new.files, new.digests, strict=True) if path in logs_of(new)
    )


class MovedSegments:
    """The stored segments of other run folders whose logs are no longer where they were."""

    def __init__(self, snapshot: Snapshot, detached: Collection[str], settings: Settings) -> None:
        """Search `snapshot`.

        `detached` has the ids of the segments whose logs were found missing after it was taken.
        """
        self._snapshot, self._detached, self._settings = snapshot, detached, settings
        self._taken: set[str] = set()
        self._candidates: dict[int, _MoveCandidates] = {}
        self._history: dict[int, Segment] = {}

    def like(self, new: Segment) -> Iterator[Segment]:
        """Yield the stored segments that have the first entry of `new` and have lost their logs, likeliest first."""
        if not self._snapshot.files(RUNS):
            return
        candidates = self._starting_with(new.row.first_entry_hash)
        identical = candidates.by_digest.get((new.row.digests[0], new.row.part), [])
        for at in self._likeliest(identical, candidates, new):
            if at in candidates.gone or self._was_overwritten(candidates.rows[at], at):
                yield self._stored(at)
        yield from map(self._stored, self._likeliest(candidates.gone.difference(identical), candidates, new))

    def take(self, segment: Segment) -> None:
        """Mark a stored segment as matched, so that `like` does not yield it again."""
        self._taken.add(segment.id)

    def _likeliest(self, among: Iterable[int], candidates: "_MoveCandidates", new: Segment) -> Iterator[int]:
        free = [at for at in among if candidates.rows[at].run_id not in self._taken]
        return islice(sorted(free, key=lambda at: (_move_rank(candidates.rows[at], new.row), at)), _MAX_TRIED)

    def _starting_with(self, first_entry_hash: int) -> "_MoveCandidates":
        if first_entry_hash not in self._candidates:
            found = np.flatnonzero(self._first_entry_hashes == first_entry_hash)
            rows = zip(found.tolist(), to_typed_rows(self._rows.take(found), RunRow) if len(found) else (), strict=True)
            # The earlier attempts of a training that goes on in its place stay with it.
            free = {
                at: row
                for at, row in rows
                if not row.forgotten
                and (row.attached or not row.merged_into or (row.merged_into, row.log_dir) not in self._going_on)
            }
            self._candidates[first_entry_hash] = _MoveCandidates(free, self._detached)
        return self._candidates[first_entry_hash]

    def _was_overwritten(self, row: RunRow, at: int) -> bool:
        """Return whether the stored segment's files now hold another training.

        `at` is the position of `row` in the table of segments. This reads the files, because their folder may belong to
        another worker.
        """
        if is_url(row.path):
            return False
        try:
            paths = [path for path in logs_of(row) if exists(path)]
            files = [File(list_local(path), self._settings.for_file(path)) for path in paths]
            if any(file.digest in row.digests for file in files):
                return False
        except OSError:
            return False
        read, _ = normalize_logs(read_files(files), self._settings)
        if any(file.status == "quarantined" for file in files):
            return False
        return not goes_on_in(self._stored(at), (new for new in read if new.source_key == row.source_key))

    def _stored(self, at: int) -> Segment:
        """Read the segment in row `at`. Segments of one load tend to move together, so they are read at once."""
        if at not in self._history:
            rows = to_typed_rows(self._rows.slice(at, _READ_AHEAD_RUNS), RunRow)
            fitting = np.searchsorted(np.cumsum([row.points for row in rows]), _READ_AHEAD_POINTS)
            segments = read_segments(self._snapshot, rows[: max(1, int(fitting))], self._settings)
            self._history = dict(enumerate(segments, at))
        return self._history[at]

    @cached_property
    def _rows(self) -> pa.Table:
        return segment_rows(self._snapshot)

    @cached_property
    def _going_on(self) -> set[tuple[str, str]]:
        """The `(run id, log directory)` of each composed run that still has a log on disk."""
        rows = self._rows.select(["run_id", "merged_into", "log_dir"]).filter(self._rows["attached"]).drop_null()
        return {(row["merged_into"], row["log_dir"]) for row in rows.to_pylist() if row["run_id"] not in self._detached}

    @cached_property
    def _first_entry_hashes(self) -> np.ndarray:
        return np.asarray(self._rows["first_entry_hash"].to_numpy())


class _MoveCandidates:
    """The stored segments that share a first-entry hash, keyed by their position in the table of segments."""

    def __init__(self, rows: dict[int, RunRow], detached: Collection[str]) -> None:
        self.rows = rows
        self.gone = {
            at
            for at, row in rows.items()
            if not row.attached or row.run_id in detached or not any(map(exists, logs_of(row)))
        }
        self.by_digest: defaultdict[tuple[int, str], list[int]] = defaultdict(list)
        for at, row in rows.items():
            for digest in set(row.digests):
                self.by_digest[digest, row.part].append(at)
