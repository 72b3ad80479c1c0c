"""The statistics of the page's Sweep view, which are those of `runlake sweep`."""

from duckdb import DuckDBPyConnection

from runlake.warehouse.query import measures
from runlake.warehouse.query.overview import Record
from runlake.warehouse.query.varying import Vocabulary

_GROUPS_SHOWN = 40
_MEASURES_IN_A_REPORT = 6


def judged(
    connection: DuckDBPyConnection, runs: str, measure: str | None, by: str | None, vocabulary: Vocabulary
) -> Record:
    """Return the sweep of the query `runs`, with only its best groups."""
    # It imports NumPy, for which the first chart should not wait.
    from runlake.warehouse.query import sweeps

    result = sweeps.sweep(connection, runs, measure, [by] if by else None, *vocabulary)
    groups = result["groups"]
    return result | {"groups": groups[:_GROUPS_SHOWN], "total": len(groups), "verdict": sweeps.verdict(result)}


def listed_runs(connection: DuckDBPyConnection, bits: bytes | None) -> str:
    """Return a query for the runs whose bit is set, in order of `run_id`. Their ids would not fit into a URL."""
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
    """Return the sweeps of all of a report's runs by their main metrics, and then by the commonest with a goal."""
    main = measures.names_by_use(connection, measures.main_measure().values, runs)
    shared = connection.execute(
        f"""
        select name from ({measures.all_values()}) where run_id in ({runs})
        group by name having count(*) > 1 and count(goal) > 0 order by count(*) desc, name
        """
    ).fetchall()
    names = sorted((name for (name,) in shared), key=lambda name: main.index(name) if name in main else len(main))
    return [judged(connection, runs, name, None, vocabulary) for name in names[:_MEASURES_IN_A_REPORT]]
