"""The statistics of the page's Sweep view, which are those of `runlake sweep`."""

from duckdb import DuckDBPyConnection

from runlake.warehouse.query import measures
from runlake.warehouse.query.overview import Record
from runlake.warehouse.query.varying import Vocabulary

_GROUPS_SHOWN = 40
_MEASURES_IN_A_REPORT = 6


def sweep_for_page(
    connection: DuckDBPyConnection, runs: str, measure: str | None, by: str | None, vocabulary: Vocabulary
) -> Record:
    """Return the `sweep` of the runs in the query `runs`, with its verdict and only its best groups.

    `measure` is the metric to rank by, and `by` the one setting to group by. None takes the default of `sweep`.
    """
    # Imported late, so that the first chart does not wait for NumPy.
    from runlake.warehouse.query import sweeps

    result = sweeps.sweep(connection, runs, measure, [by] if by else None, *vocabulary)
    groups = result["groups"]
    return result | {"groups": groups[:_GROUPS_SHOWN], "total": len(groups), "verdict": sweeps.verdict(result)}


def listed_runs(connection: DuckDBPyConnection, bits: bytes | None) -> str:
    """Return a query for the runs whose bit is set in a bitmap over all runs in order of `run_id`. None means all.

    The page sends a bitmap because the ids would not fit into a URL.
    """
    if bits is None:
        return measures.ALL_RUNS
    places = [8 * at + bit for at, byte in enumerate(bits) for bit in range(8) if byte >> bit & 1]
    connection.execute(
        """
        create or replace temporary table listed as
        select run_id from (select run_id, row_number() over (order by run_id) - 1 as place from runs)
        where place in (select unnest(?::json::bigint[]))
        """,
        [str(places)],
    )
    return "select run_id from listed"


def for_report(connection: DuckDBPyConnection, runs: str, vocabulary: Vocabulary) -> list[Record]:
    """Precompute a report's sweeps for a few metrics: main metrics first, then the commonest with a goal."""
    main = measures.names_by_use(connection, measures.main_measure().values, runs)
    shared = connection.execute(
        f"""
        select name from ({measures.all_values()}) where run_id in ({runs})
        group by name having count(*) > 1 and count(goal) > 0 order by count(*) desc, name
        """
    ).fetchall()
    names = sorted((name for (name,) in shared), key=lambda name: main.index(name) if name in main else len(main))
    return [sweep_for_page(connection, runs, name, None, vocabulary) for name in names[:_MEASURES_IN_A_REPORT]]
