"""What `show` says of where a run came from, and of the machine that it ran on."""

from __future__ import annotations

from typing import TYPE_CHECKING

from runlake.warehouse.query.definitions import literal
from runlake.warehouse.query.overview import Record, among, records

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection


def gauges_sql(runs: str) -> str:
    """Return a query for the mean and peak of each system metric, for the runs that meet the SQL condition `runs`."""
    return f"""\
select run_id, metric, node, device, avg(value) as mean, max(value) as peak
from system_metrics
where {runs} and metric not in ('gpu_in_use', 'gpu_memory_bytes')
group by run_id, metric, node, device
order by metric <> 'gpu_utilization_percent', metric not like 'gpu%', metric, node, device"""


def origins(connection: DuckDBPyConnection, run_id: str) -> Record:
    """Return a run's provenance, its ancestors and descendants, and a summary of its system metrics.

    The connection needs the macro `lineage`.
    """
    (provenance,) = records(connection, f"select * exclude (run_id, run) from provenance where {among([run_id])}")
    return {
        "provenance": provenance,
        "lineage": records(connection, f"select * from lineage({literal(run_id)})"),
        "system_metrics": records(connection, f"select * exclude (run_id) from ({gauges_sql(among([run_id]))})"),
    }
