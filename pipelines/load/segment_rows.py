"""The committer's copy of the rows of all segments and composed runs, which each worker's outcome updates."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from operator import attrgetter

import pyarrow as pa
from msgspec.structs import replace

from runlake.pipelines.load.outcome import FolderRows
from runlake.pipelines.model.rows import RunRow, SourceKey, to_typed_rows, unused_id
from runlake.schemas.stored import RUN_PARTS, RUNS
from runlake.warehouse.storage import parquet
from runlake.warehouse.storage.manifest import Snapshot

_NAMES = ("run", "stem", "number", "aliases", "former_paths", "corrections")
"""The columns that the committer fills, whatever a worker says."""
_LINKS = ("duplicate_of", "merged_into", "evidence")
_PLACE = ("root", "path", "log_dir", "part", "relative", "former_paths", "run_folder", "run")
_BLANK = RunRow()
_storage = attrgetter("revision", "points_revision", "appended")


class SegmentRows:
    def __init__(self, runs: Iterable[RunRow], segments: Iterable[RunRow]) -> None:
        """Start from the stored rows of `runs` and of `run_parts`. A run of one segment has a row only in `runs`."""
        self.published_before = {row.run_id: row for row in runs}
        alone = {run_id: row for run_id, row in self.published_before.items() if not row.merged_into}
        self.before = alone | {row.run_id: row for row in segments}
        """The segments as the load found them."""
        self.segments = {run_id: replace(row) for run_id, row in self.before.items()}
        self.composed = {run_id: replace(row) for run_id, row in self.published_before.items() if row.merged_into}
        self.applied: set[str] = set()
        self.detached: set[str] = set()
        self.linked_in: dict[str, int] = {}
        """For the segments that a worker has linked since the last commit, a number for its folder."""
        self._moved: set[str] = set()

    @property
    def published(self) -> dict[str, RunRow]:
        return {run_id: row for run_id, row in self.segments.items() if not row.merged_into} | self.composed

    def run_of(self, segment_id: str) -> RunRow | None:
        """Return the row in `runs` that a segment belongs to, or None if it is forgotten or gone."""
        row = self.segments.get(segment_id)
        return None if row is None or row.forgotten else self.composed.get(row.merged_into) if row.merged_into else row

    def find(self, names: Sequence[str]) -> list[RunRow]:
        """Return the runs with these names, ids or aliases, in order. Raise `UsageError` for an unknown one."""
        live = [run for run in self.published.values() if not run.forgotten]
        known = {alias: run for run in live for alias in run.aliases or ()}
        known |= {run.run_id: run for run in live} | {run.run: run for run in live}
        if missing := [name for name in names if name not in known]:
            from runlake.warehouse.query.overview import no_such_run

            raise no_such_run(missing[0], [run.run for run in live])
        return [known[name] for name in names]

    def segments_of(self, run_ids: Iterable[str]) -> dict[str, list[RunRow]]:
        found: dict[str, list[RunRow]] = {run_id: [] for run_id in run_ids}
        for row in self.segments.values() if found else ():
            if not row.forgotten and (run_id := row.merged_into or row.run_id) in found:
                found[run_id].append(row)
        return found

    def composed_before(self, segments: Sequence[RunRow]) -> list[RunRow]:
        run_ids = dict.fromkeys(row.merged_into for row in segments if row.merged_into and not row.forgotten)
        return [self.published_before[run_id] for run_id in run_ids if run_id in self.published_before]

    def apply(self, folder: FolderRows) -> bool:
        """Merge a worker's rows for one run folder into these rows, and return whether anything changed."""
        rows = [row for row in folder.segments if row.attached or row.run_id not in self._moved]
        # A second copy of a segment that has moved is a segment of its own.
        taken = {
            row.run_id for row in rows if row.run_id in (self.segments if row.run_id in folder.new else self._moved)
        }
        is_linked = (
            folder.is_linked and len(rows) == len(folder.segments) and not taken and all(map(self._is_as_planned, rows))
        )
        moved, number, has_changed = [], len(self.applied), False
        going_on = {(row.merged_into, row.log_dir) for row in rows if row.attached and row.merged_into}
        for row in rows:
            known = None if row.run_id in taken else self.segments.get(row.run_id)
            kept = {name: getattr(known or _BLANK, name) for name in (_NAMES if is_linked else (*_NAMES, *_LINKS))}
            row = replace(row, run_id=unused_id(row, self.segments) if row.run_id in taken else row.run_id, **kept)
            if known and row.source_key != known.source_key:
                moved.append((known, row))
                self._moved.add(row.run_id)
            if not row.attached and (row.merged_into, row.log_dir) not in going_on:
                self.detached.add(row.run_id)
            has_changed |= row != known
            self.segments[row.run_id] = row
            self.applied.add(row.run_id)
            if is_linked:
                self.linked_in[row.run_id] = number
            if folder.is_unread and (run := self.composed.get(row.merged_into or "")):
                modified_at = max(run.modified_at or 0, row.modified_at or 0) or None
                self.composed[run.run_id] = replace(run, modified_at=modified_at)
        for known, row in moved:
            self._move(known, row)
        for row in folder.composed if is_linked else ():
            earlier = self.composed.get(row.run_id)
            self.composed[row.run_id] = row = replace(row, **{name: getattr(earlier or row, name) for name in _NAMES})
            has_changed |= row != earlier
        return has_changed

    def drop(self, segment_ids: Sequence[str], heirs: Iterable[RunRow]) -> None:
        """Remove segments, and add their names and ids to the aliases of the `heirs` that now have their files."""
        by_file = {path: row.run_id for row in heirs for path in row.files}
        for old in [self.segments.pop(each) for each in segment_ids if each in self.segments]:
            heir = self.segments.get(by_file.get(old.files[0], ""))
            if heir and not old.forgotten:
                heir.aliases = sorted({*(heir.aliases or ()), *(old.aliases or ()), old.run, old.run_id})

    def _is_as_planned(self, row: RunRow) -> bool:
        """Return whether the stored run of the segment `row` is still the one that a worker started from.

        It is not if a commit in the middle of this load has replaced that run.
        """
        known, planned = self.segments.get(row.run_id), self.before.get(row.run_id)
        if known is None or planned is None:
            return True
        if not planned.merged_into or known.merged_into != planned.merged_into:
            return known.merged_into == planned.merged_into
        now, before = self.composed.get(planned.merged_into), self.published_before.get(planned.merged_into)
        return bool(now and before and _storage(now) == _storage(before))

    def _move(self, known: RunRow, row: RunRow) -> None:
        """Record that a segment's log has moved, and move with it the superseded segments that the log once held."""
        if known.files[0] != row.files[0]:
            # Benchmarks go on naming the run by where it was.
            row.former_paths = sorted({*(known.former_paths or ()), known.path} - {row.path}) or None
        row.run = row.relative if row.merged_into else row.run
        if self.before[row.run_id].superseded or known.format != row.format:
            return
        for run_id in self._overwritten.get(known.source_key, ()):
            if run_id in self.segments and run_id not in self._moved:
                self._moved.add(run_id)
                self.segments[run_id] = replace(self.segments[run_id], **{name: getattr(row, name) for name in _PLACE})
                self.linked_in.pop(run_id, None)

    @cached_property
    def _overwritten(self) -> dict[SourceKey, list[str]]:
        by_source = defaultdict(list)
        for run_id, row in self.before.items():
            if row.superseded and not row.attached and not row.forgotten:
                by_source[row.source_key].append(run_id)
        return by_source


def read_rows(snapshot: Snapshot, runs: pa.Table | None = None) -> SegmentRows:
    """Read the snapshot's runs and segments. Pass `runs` if that table has already been read."""
    stored = parquet.read(snapshot, RUNS) if runs is None else runs, parquet.read(snapshot, RUN_PARTS)
    return SegmentRows(*(to_typed_rows(each, RunRow) for each in stored))
