"""Find the stored run that a log at a new path was moved from."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from functools import cached_property
from itertools import islice

import numpy as np
import pyarrow as pa

from runlake.pipelines.discover.sources import exists, list_local
from runlake.pipelines.extract.file import File
from runlake.pipelines.extract.read import read_files
from runlake.pipelines.extract.registry import FORMATS
from runlake.pipelines.model import layout
from runlake.pipelines.model.listing import is_url
from runlake.pipelines.model.rows import RunRow, to_typed_rows
from runlake.pipelines.model.training import Training, first_step, last_step
from runlake.pipelines.normalize.folder import normalize_logs
from runlake.pipelines.normalize.logged_run import LoggedRun
from runlake.pipelines.reconcile.evidence import attempts
from runlake.pipelines.reconcile.history import StoredRun, read_history, unmerged_runs
from runlake.pipelines.reconcile.run_builder import RunBuilder
from runlake.pipelines.reconcile.run_index import MAX_TRIED
from runlake.pipelines.settings import Settings
from runlake.schemas.stored import RUNS
from runlake.warehouse.storage.manifest import Snapshot

_READ_AHEAD_RUNS = 128
_READ_AHEAD_POINTS = 1 << 20


def has_moved(builder: RunBuilder, logged: LoggedRun) -> bool:
    """Whether a logged run at a new path is a stored run that was moved there."""
    assert builder.stored is not None
    row, run, found = builder.stored.row, builder.main, logged.training
    if not run.curves or not found.curves:
        return not run.curves and not found.curves and _has_same_bytes(row, logged)
    # A new training with the same seed begins alike, so a shorter one needs more proof than its values.
    is_proven = (
        max(last_step(found.curves), last_step(found.replaced)) >= last_step(run.curves)
        or (layout.last(logged.path) == layout.last(row.path) and last_step(found.curves) > first_step(run.curves))
        or _has_same_bytes(row, logged)
    )
    return is_proven and _shares_points(run, logged)


def goes_on_in(run: Training, logged_runs: Iterable[LoggedRun]) -> bool:
    """Whether the run is still among the logged runs at its old path. If so, a matching log elsewhere is a copy."""
    return any(
        _shares_points(run, logged)
        or (bool(logged.training.curves) and not logged.cumulative and attempts.resumes(run, logged.training))
        for logged in logged_runs
    )


def move_rank(row: RunRow, logged: LoggedRun) -> tuple[bool, bool, int]:
    """Of several runs that begin alike, that with the same bytes is the likeliest, then that with the same name."""
    pairs = zip(reversed(row.path.split("/")), reversed(logged.path.split("/")), strict=False)
    same_parts = next((count for count, (old, new) in enumerate(pairs) if old != new), 0)
    return not _has_same_bytes(row, logged), row.part != logged.source_key.part, -same_parts


def _shares_points(run: Training, logged: LoggedRun) -> bool:
    return (attempts.same_history if logged.cumulative else attempts.repeats)(run, logged.training)


def _has_same_bytes(row: RunRow, logged: LoggedRun) -> bool:
    return any(file.digest in row.digests for file in logged.files)


class MovedRuns:
    """The stored runs of other run folders whose logs are no longer where they were."""

    def __init__(self, snapshot: Snapshot, detached: Collection[str], settings: Settings) -> None:
        """`detached` are the runs that were found to have lost their logs since `snapshot`."""
        self._snapshot, self._detached, self._settings = snapshot, detached, settings
        self._taken: set[str] = set()
        self._candidates: dict[int, _Candidates] = {}
        self._history: dict[int, StoredRun] = {}

    def like(self, logged: LoggedRun) -> Iterator[StoredRun]:
        """Those that begin as `logged` does, the likeliest first."""
        if not self._snapshot.files(RUNS):
            return
        candidates = self._starting_with(logged.first_entry_hash)
        identical = candidates.by_digest.get((logged.files[0].digest, logged.source_key.part), [])
        for at in self._likeliest(identical, candidates, logged):
            if at in candidates.gone or self._was_overwritten(candidates.rows[at], at):
                yield self._stored(at)
        yield from map(self._stored, self._likeliest(candidates.gone.difference(identical), candidates, logged))

    def take(self, run: StoredRun) -> None:
        self._taken.add(run.row.run_id)

    def _likeliest(self, among: Iterable[int], candidates: "_Candidates", logged: LoggedRun) -> Iterator[int]:
        free = [at for at in among if candidates.rows[at].run_id not in self._taken]
        return islice(sorted(free, key=lambda at: (move_rank(candidates.rows[at], logged), at)), MAX_TRIED)

    def _starting_with(self, first_entry_hash: int) -> "_Candidates":
        if first_entry_hash not in self._candidates:
            found = np.flatnonzero(self._first_entry_hashes == first_entry_hash)
            rows = (
                dict(zip(found.tolist(), to_typed_rows(self._runs.take(found), RunRow), strict=True))
                if len(found)
                else {}
            )
            self._candidates[first_entry_hash] = _Candidates(
                {at: row for at, row in rows.items() if not row.forgotten}, self._detached
            )
        return self._candidates[first_entry_hash]

    def _was_overwritten(self, row: RunRow, at: int) -> bool:
        """Whether the run's paths now hold something else. Their own folder may be read later, or by another worker."""
        if is_url(row.path):
            return False
        try:
            paths = [path for path in _logs(row) if exists(path)]
            files = [File(list_local(path), self._settings.for_file(path)) for path in paths]
            if any(file.digest in row.digests for file in files):
                return False
        except OSError:
            return False
        logged_runs, _ = normalize_logs(read_files(files), self._settings)
        if any(file.status == "quarantined" for file in files):
            return False
        run = self._stored(at)
        return not goes_on_in(run.training, (logged for logged in logged_runs if logged.source_key == run.source_key))

    def _stored(self, at: int) -> StoredRun:
        """The run in row `at`. Runs that were loaded together tend to move together, and one read serves them all."""
        if at not in self._history:
            rows = to_typed_rows(self._runs.slice(at, _READ_AHEAD_RUNS), RunRow)
            fitting = np.searchsorted(np.cumsum([row.points for row in rows]), _READ_AHEAD_POINTS)
            self._history = dict(enumerate(read_history(self._snapshot, rows[: max(1, int(fitting))]), at))
        return self._history[at]

    @cached_property
    def _runs(self) -> pa.Table:
        return unmerged_runs(self._snapshot)

    @cached_property
    def _first_entry_hashes(self) -> np.ndarray:
        return np.asarray(self._runs["first_entry_hash"].to_numpy())


class _Candidates:
    """The stored runs that have one first-entry hash, by their position in `runs`."""

    def __init__(self, rows: dict[int, RunRow], detached: Collection[str]) -> None:
        self.rows = rows
        self.gone = {
            at
            for at, row in rows.items()
            if not row.attached or row.run_id in detached or not any(map(exists, _logs(row)))
        }
        self.by_digest: defaultdict[tuple[int, str], list[int]] = defaultdict(list)
        for at, row in rows.items():
            for digest in set(row.digests):
                self.by_digest[digest, row.part].append(at)


def _logs(row: RunRow) -> list[str]:
    """The run's files without its sidecars, which can stay behind when it moves."""
    main, *others = row.files
    return [main, *(path for path in others if FORMATS.sidecar_for(path) is None)]
