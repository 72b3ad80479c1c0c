"""The query behind `runlake status`: each path's last load, and the numbers of doubts and quarantined files."""

from typing import Any, NamedTuple

from runlake.warehouse.query.connection import open_duckdb
from runlake.warehouse.query.definitions import for_snapshot, last_loads_sql
from runlake.warehouse.query.overview import records
from runlake.warehouse.storage.manifest import Snapshot
from runlake.warehouse.storage.store import unreadable

_PATHS = """
select path, epoch(started_at) as started_at, epoch(finished_at) as finished_at, succeeded, error,
    epoch(succeeded_at) as succeeded_at, doubts, quarantined
from ({}) order by path
"""
_TOTALS = """
select
    (select count(*) from stored.runs where not forgotten) as runs,
    (select count(*) from published.doubts) as doubts,
    (select count(*) from stored.files where status = 'quarantined') as quarantined
"""


class Health(NamedTuple):
    paths: list[dict[str, Any]]
    """The rows of the table `last_loads`, with times in seconds since 1970."""
    runs: int
    doubts: int
    quarantined: int
    disk_bytes: int
    """The size of all the warehouse's files, including retired ones that are not yet removed."""


def read_health(snapshot: Snapshot) -> Health:
    try:
        with open_duckdb(snapshot) as connection:
            paths = records(connection, _PATHS.format(last_loads_sql(snapshot)))
            (totals,) = records(connection, for_snapshot(snapshot, _TOTALS))
        return Health(paths, **totals, disk_bytes=snapshot.root.size())
    except OSError as error:
        raise unreadable(str(snapshot.root), error) from error
