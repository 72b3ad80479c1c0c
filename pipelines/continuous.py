"""Load again and again in one process, as soon as a log changes. `runlake serve` runs this."""

import gc
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from runlake.errors import RunlakeError
from runlake.pipelines.alerts.reporter import LoadReporter, prefect_api_is_set
from runlake.pipelines.discover.changes import ChangePoller
from runlake.pipelines.discover.listing import Listing
from runlake.pipelines.discover.sources import list_local
from runlake.pipelines.ingest import Observer, Pipeline, run_pipeline
from runlake.pipelines.load.state import LoadState
from runlake.pipelines.model.listing import is_url
from runlake.pipelines.model.report import Report
from runlake.pipelines.model.request import Request
from runlake.pipelines.runners import committer
from runlake.pipelines.runners.local import import_for_the_commit, import_for_workers, local_workers
from runlake.warehouse.storage.location import SETTINGS, USER_CHECKS, USER_VIEWS, resolve
from runlake.warehouse.storage.manifest import manifest_numbers
from runlake.warehouse.storage.provisional import CATALOG_LAG_S

POLL_S = 0.25
UNWATCHED_PAUSE_S = 10
"""The pause between full loads where changes cannot be polled, and after a load that failed."""
_LEAST_PAUSE_S = 0.5
_REST_AFTER_LISTING = 10
"""After listing, wait this many times as long before listing again, so that a busy folder cannot take all the time."""


class ContinuousLoad:
    """Runs a full load every `pause_s`, and between those a provisional load whenever polling finds a changed log.

    A provisional load commits without rebuilding `runlake.duckdb`.
    """

    def __init__(self, request: Request, pause_s: float | None, notice: Callable[[str], None]) -> None:
        self._request, self._pause_s, self._notice = request, pause_s, notice
        self._root = resolve(request.warehouse)
        self._is_local = not (self._root.is_remote or any(map(is_url, request.paths)))
        self._changes = ChangePoller()
        self._changed: set[str] = set()
        self._listing: Listing | None = None
        self._listing_allowed_at = 0.0
        self._last_commit = -1
        self._state: LoadState | None = None

    def results(self, should_stop: Callable[[], bool]) -> Iterator[Report | RunlakeError]:
        """Yield the outcome of each load, until `should_stop`."""
        full_load_at = rested_at = 0.0
        while not should_stop():
            started = time.monotonic()
            is_full = started >= full_load_at
            if not is_full and not (started >= rested_at and self._has_changes()):
                time.sleep(POLL_S)
                continue
            result = self._load(is_full)
            yield result
            # pyarrow's Parquet footers are reference cycles that hold a megabyte a load in only a few Python objects.
            # The collector counts objects, so it would not run for hours.
            gc.collect(1)
            took = time.monotonic() - started
            if is_full or not self._listing:
                full_load_at = time.monotonic() + max(self._pause(result), took)
            else:
                full_load_at = min(full_load_at, started + CATALOG_LAG_S)
            # Rest as long as the load took, to leave the CPU to training. A full load's time does not predict
            # a provisional load's, so no rest follows it.
            rested_at = time.monotonic() + (0 if is_full else max(_LEAST_PAUSE_S, took))
            import_for_workers()
            import_for_the_commit()

    def _pause(self, result: Report | RunlakeError) -> float:
        if isinstance(result, RunlakeError) or result.errors:
            return min(self._pause_s or UNWATCHED_PAUSE_S, UNWATCHED_PAUSE_S)
        return self._pause_s or (CATALOG_LAG_S if self._listing else UNWATCHED_PAUSE_S)

    def _has_changes(self) -> bool:
        if not self._listing:
            return False
        self._changed |= self._changes.poll()
        has_changed_logs = any(map(self._is_plain_log, self._changed))
        return has_changed_logs or (bool(self._changed) and time.monotonic() >= self._listing_allowed_at)

    def _load(self, is_full: bool) -> Report | RunlakeError:
        if is_full:
            self._listing = None
        # A crash in native code then costs only one file. Elsewhere a worker takes seconds to start.
        workers = partial(local_workers, always_in_workers=sys.platform == "linux")
        pipeline = Pipeline(discover=self._discover, workers=workers, commit=self._commit, is_provisional=not is_full)
        try:
            reporter = LoadReporter(self._request, prefect_api_is_set(), has_heartbeat=is_full)
            if reporter.settings.prefect:
                from runlake.pipelines.flows import ingest_once

                self._listing = None
                return ingest_once(self._request, None, self._notice)
            report = run_pipeline(self._request, pipeline, reporter, Observer(self._notice))
        except RunlakeError as error:
            self._listing = None
            return error
        assert self._state is not None
        self._last_commit, self._state = self._state.last_commit, None
        return report

    def _commit(self, state: LoadState) -> Report:
        self._state = state
        return committer.commit(state)

    def _discover(self, paths: Sequence[str], exclude: Sequence[str]) -> Listing:
        """Return the last listing with the changed logs updated if nothing else changed, and otherwise list again."""
        # Another writer may have seen files that the last listing lacks, which would then count as deleted.
        if self._listing and manifest_numbers(self._root)[-1] == self._last_commit:
            logs = set(filter(self._is_plain_log, self._changed))
            is_enough = logs == self._changed or time.monotonic() < self._listing_allowed_at
            if is_enough and self._describe_again(self._listing, logs):
                self._changed -= logs
                return self._listing
        listed_at, started = time.time(), time.monotonic()
        listing = committer.discover(paths, exclude)
        self._listing_allowed_at = time.monotonic() + _REST_AFTER_LISTING * (time.monotonic() - started)
        self._changed.clear()
        if self._is_local:
            self._listing = listing
            own = [SETTINGS, USER_VIEWS, USER_CHECKS, *self._root.scripts(USER_VIEWS), *self._root.scripts(USER_CHECKS)]
            self._changes.follow(listing, listed_at, map(self._root.path, own))
        return listing

    def _is_plain_log(self, path: str) -> bool:
        """Tell whether `path` is a listed file that one `stat` describes: not in an archive, and without a journal."""
        listed = self._listing and self._listing.files.get(path)
        return bool(listed and listed.location == path and not listed.journal)

    @staticmethod
    def _describe_again(listing: Listing, paths: set[str]) -> bool:
        """Update the listing's entries for `paths`. Return False if a log is gone or has shrunk, as when rotated."""
        try:
            files = {path: list_local(path)._replace(checkpoints=listing.files[path].checkpoints) for path in paths}
        except OSError:
            return False
        if any(listed.size < listing.files[path].size for path, listed in files.items()):
            return False
        listing.files |= files
        return True
