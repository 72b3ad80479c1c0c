"""A connection that follows the warehouse's commits, for a process that stays up."""

import threading

from duckdb import DuckDBPyConnection

from runlake.warehouse.query.connection import connect_to
from runlake.warehouse.storage.location import resolve
from runlake.warehouse.storage.manifest import Manifest, read_snapshot


class Newest:
    """Threads can share it. A query that has begun keeps its snapshot."""

    def __init__(self, warehouse: str | None) -> None:
        self._root = resolve(warehouse)
        self._lock = threading.Lock()
        self._open: tuple[Manifest, DuckDBPyConnection] | None = None

    def refresh(self) -> str:
        """Move on to the newest commit. The result changes with that, and when a run stalls or stops without one."""
        with self._lock:
            snapshot = read_snapshot(self._root)
            if not self._open or self._open[0] != snapshot.manifest:
                self._open = snapshot.manifest, connect_to(snapshot, script="")
            with self._open[1].cursor() as cursor:
                ((states,),) = cursor.execute("select bit_xor(hash(run_id || state)) from runs").fetchall()
        return f"{snapshot.manifest.warehouse_id}-{snapshot.number}-{states}"

    def cursor(self) -> DuckDBPyConnection:
        if not self._open:
            self.refresh()
        assert self._open
        return self._open[1].cursor()
