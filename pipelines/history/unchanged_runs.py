"""Skips the unchanged runs in a tracker's database, so that neither their rows nor their stored points are read.

The rest of the run folder is linked as usual. If another change in the folder could affect the skipped runs, all runs
are read after all.

A long run that has only gained rows is skipped too, and its new rows are read from excerpts, as in `read_on.py`.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from typing import Literal

import msgspec

from runlake.pipelines.discover.batches import Batch, RunFolder
from runlake.pipelines.extract.databases import DatabaseFile
from runlake.pipelines.extract.file import File
from runlake.pipelines.extract.log import Log
from runlake.pipelines.history.changes import is_read_alike, is_unchanged
from runlake.pipelines.history.read_on import first_segments, only_growth, with_new_points
from runlake.pipelines.history.stored import read_segments
from runlake.pipelines.model.formats import DATABASES
from runlake.pipelines.model.rows import RunRow, microseconds
from runlake.pipelines.model.segment import Segment
from runlake.pipelines.model.training import RunMetadata
from runlake.pipelines.normalize.folder import Sidecar

Extent = Literal["new rows", "changed runs", "all runs"]
"""How much of a database is read."""


class UnchangedRuns:
    """One load's reading of a run folder that holds tracker databases, skipping as many runs as `extent` allows."""

    def __init__(self, folder: RunFolder, batch: Batch, extent: Extent) -> None:
        self._folder, self._batch = folder, batch
        self.grown: list[Segment] = []
        """The stored segments that gained points from excerpts."""
        self.files = [
            (DatabaseFile if re.search(DATABASES, each.path) else File)(
                each, batch.settings.for_file(each.path), folder.known.get(each.path)
            )
            for each in folder.listed
        ]
        self._stores = [file for file in self.files if isinstance(file, DatabaseFile)]
        self._rows: dict[DatabaseFile, dict[str, list[RunRow]]] = {}
        others = [file for file in self.files if not isinstance(file, DatabaseFile)]
        self._changed = {file for file in others if extent == "all runs" or not is_unchanged(file)}
        if extent == "all runs" or folder.gone or folder.unseen:
            return
        if not any(file.known and file.known.loaded_as for file in self._changed):
            for store in (store for store in self._stores if is_read_alike(store)):
                self._offer(store, is_alone=not (others or folder.saved))
                store.excerpts = {} if extent == "new rows" else None

    def _offer(self, store: DatabaseFile, is_alone: bool) -> None:
        """Set `store.may_skip` to the ids of the database's runs that need not be read if they are unchanged.

        `is_alone` says that the folder has only databases, with no other files or checkpoints to assign to a run.
        """
        readings, rows = store.earlier, defaultdict(list)
        # With a slash in a run's id, `_part` could take its stored run for another's.
        if not (store.known and store.known.loaded_as) or any("/" in part for part in readings):
            return
        if not readings:
            return
        own = [row for row in self._folder.segments if row.files[0] == store.path]
        for row in own:
            rows[_part(row)].append(row)
        wanted = {_part(row) for row in own if not (row.forgotten or self._is_settled(row))}
        wanted |= {part for part, each in readings.items() if each.is_loaded and not _has_attached(rows[part])}
        if not is_alone:
            # Results, checkpoints and a job's error go to a folder's only run. Reading two shows that there are more.
            current = [row for row in own if row.attached and not (row.superseded or row.forgotten)]
            wanted |= {_part(row) for row in sorted(current, key=lambda row: row.points)[:2]}
        store.may_skip = readings.keys() - wanted
        self._rows[store] = {part: found for part, found in rows.items() if part not in wanted}

    def _is_settled(self, row: RunRow) -> bool:
        """Return whether a stored segment would stay unchanged if its database rows were read again."""
        return (
            row.is_current(self._batch.checked_by)
            and row.error is None
            and msgspec.json.decode(row.metadata, type=RunMetadata).earlier_params is None
        )

    def read_on(self, logs: Sequence[Log]) -> list[Log] | None:
        """Append the new points in the excerpts among `logs` to their stored segments, and keep those in `grown`.

        An excerpt is a long run with its middle rows left out. Return the logs that are not excerpts, or None if an
        excerpt shows any change other than new points.
        """
        by_share, grown = {log.file: log for log in logs}, []
        for store in self._stores:
            for part, shares in (store.excerpts or {}).items():
                if not (store.is_read and store.known and all(share in by_share for share in shares)):
                    return None
                before, now = (first_segments(self._folder, self._batch, [each], [by_share[each]]) for each in shares)
                for segments, digest in ((before, store.known.digest or 0), (now, store.digest)):
                    for segment in segments:
                        segment.row.digests = [digest]
                rows = self._rows[store][part]
                found = only_growth(rows, before, now, {shares[0].digest})
                if not found or not store.read_on(part):
                    return None
                grown.append((found, rows))
        stored = iter(read_segments(self._batch.snapshot, [row for _, rows in grown for row in rows]))
        for found, rows in grown:
            if (whole := with_new_points(found, list(islice(stored, len(rows))))) is None:
                return None
            self.grown += whole
        excerpts = {share for store in self._stores for pair in (store.excerpts or {}).values() for share in pair}
        return [log for log in logs if log.file not in excerpts]

    def gather(self, segments: Sequence[Segment], sidecars: Sequence[Sidecar]) -> bool:
        """Give the segments their database's content hash, and collect each database's status from its runs.

        Return False if skipping runs has proved unsafe, so that the folder must be read whole.
        """
        digests = {store.path: store.digest for store in self._stores if store.run_files}
        for row in (segment.row for segment in segments):
            row.digests = [digests.get(path, digest) for path, digest in zip(row.files, row.digests, strict=True)]
        if not all(store.gather() for store in self._stores):
            return False
        if not any(store.skipped for store in self._stores):
            return True
        read = {*(path for segment in segments for path in segment.row.files), *(each.file.path for each in sidecars)}
        trackers = {store.format for store in self._stores if store.status == "loaded"}
        return read.isdisjoint(file.path for file in self._changed) and len(trackers) == 1

    def rest(self) -> tuple[RunFolder, list[RunRow]]:
        """Return the folder without the skipped runs, and their rows with the database's new content hash and time."""
        left_out, renewed = set(), []
        for store, by_part in self._rows.items():
            for part, rows in by_part.items() if store.skipped else ():
                has_gone_before = part not in store.current_checksums and not _has_attached(rows)
                if has_gone_before or (part in store.current_checksums and part not in store.run_files):
                    left_out |= {row.run_id for row in rows}
                    renewed += [_renewed(row, store) for row in rows if row.attached and not row.forgotten]
        rest = replace(self._folder, segments=[row for row in self._folder.segments if row.run_id not in left_out])
        grown = {run.row.run_id for run in self.grown}
        return rest, [row for row in renewed if row.run_id not in grown]

    def as_covered(self, stored: Sequence[Segment]) -> list[Segment]:
        """Return the stored segments, with those read again in full attributed to the database's new content hash.

        The new reading then replaces their points, as it does for a log that has only grown.
        """
        for store in self._stores:
            sources = {share.digest: store.digest for share in store.run_files.values() if share.status == "loaded"}
            stored = [_with_sources(run, store, sources) for run in stored]
        return list(stored)


def _with_sources(run: Segment, store: DatabaseFile, sources: dict[int, int]) -> Segment:
    training = run.training
    every = (*training.curves.values(), *training.replaced.values())
    format = store.format and store.format.name
    own = {each.source for curve in every for each in curve.origins if each.format == format}
    # Points whose rows were edited or deleted need the others around them, or they would pass for an earlier attempt.
    if store.path not in run.digests or not own or not own <= sources.keys():
        return run
    curves, replaced = (
        {name: curve.with_sources(sources) for name, curve in each.items()}
        for each in (training.curves, training.replaced)
    )
    row = msgspec.structs.replace(run.row, digests=list((run.digests | {store.path: store.digest}).values()))
    return replace(run, row=row, training=replace(training, curves=curves, replaced=replaced))


def _part(row: RunRow) -> str:
    """Return the tracker's run id from a row's `part`, which has the form `id` or `id/group`."""
    return row.part.partition("/")[0]


def _has_attached(rows: Sequence[RunRow]) -> bool:
    return any(row.attached for row in rows)


def _renewed(row: RunRow, store: DatabaseFile) -> RunRow:
    modified_at = max(row.modified_at or 0, microseconds(store.listed.modified) or 0)
    return msgspec.structs.replace(row, digests=[store.digest, *row.digests[1:]], modified_at=modified_at)
