"""A connection that follows the warehouse's commits, for a process that stays up."""

import threading
import time

from duckdb import DuckDBPyConnection

from runlake.warehouse.query.connection import connect_to
from runlake.warehouse.storage.last_loads import LastLoad, read_last_loads
from runlake.warehouse.storage.location import resolve
from runlake.warehouse.storage.manifest import Manifest, read_snapshot

_STATES_KEPT_S = 5
_LOADS_KEPT_S = 10
_FAILURES_NAMED = 5


class LatestConnection:
    """A thread-safe connection that moves to each new commit on `refresh`. A running query keeps its snapshot."""

    def __init__(self, warehouse: str | None) -> None:
        self._root = resolve(warehouse)
        self._lock = threading.Lock()
        self._open: tuple[Manifest, DuckDBPyConnection] | None = None
        self._loads: list[LastLoad] = []
        self._loads_expire = self._states_expire = 0.0
        self._states = 0

    def refresh(self) -> str:
        """Reconnect if there is a newer commit, and return a version string for the page to poll.

        The string changes with each commit, and also when a run's state changes without one, as when it stalls.
        """
        with self._lock:
            snapshot = read_snapshot(self._root)
            if not self._open or self._open[0] != snapshot.manifest:
                self._open = snapshot.manifest, connect_to(snapshot, script="")
                self._loads_expire = self._states_expire = 0
            if time.monotonic() > self._states_expire:
                with self._open[1].cursor() as cursor:
                    ((self._states,),) = cursor.execute("select bit_xor(hash(run_id || state)) from runs").fetchall()
                self._states_expire = time.monotonic() + _STATES_KEPT_S
            return f"{snapshot.manifest.warehouse_id}-{snapshot.number}-{self._states}"

    def last_loads(self) -> dict[str, object]:
        """Return when the latest successful load began, and why some paths' last loads failed."""
        with self._lock:
            # These change without a commit, and each path's record is a file to read.
            if time.monotonic() > self._loads_expire or not self._loads:
                self._loads, self._loads_expire = read_last_loads(self._root), time.monotonic() + _LOADS_KEPT_S
            return {
                "loaded_at": max((load.succeeded_at for load in self._loads if load.succeeded_at), default=None),
                "failures": [f"{load.path}: {load.error}" for load in self._loads if load.error][:_FAILURES_NAMED],
            }

    def cursor(self) -> DuckDBPyConnection:
        # If the page has stopped polling, the files of an old provisional commit may be gone by now.
        if not self._open or (self._open[0].provisional and time.monotonic() > self._states_expire):
            self.refresh()
        assert self._open
        return self._open[1].cursor()
