"""`runlake runs`, `show`, `compare` and `report`."""

from enum import StrEnum
from operator import itemgetter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from runlake.cli import options
from runlake.cli.output.terminal import counted, print_json, print_table, say

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_SHOWN_BY_DEFAULT = 40


class State(StrEnum):
    running = "running"
    stalled = "stalled"
    stopped = "stopped"
    finished = "finished"
    failed = "failed"


def runs(
    matching: options.Matching = "",
    sort: Annotated[
        str | None,
        typer.Option(
            metavar="METRIC", help="A metric, as `wer` or `eval/loss`; a benchmark; `main`; or a column of `runs`."
        ),
    ] = None,
    reverse: Annotated[bool, typer.Option("--reverse", help="Worst first.")] = False,
    limit: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, help=f"Runs to list. Default: {_SHOWN_BY_DEFAULT}, or all with --json."),
    ] = None,
    copies: Annotated[bool, typer.Option("--copies", help="Include runs that are copies of another.")] = False,
    state: Annotated[list[State] | None, typer.Option(help="Only runs in this state. Can be repeated.")] = None,
    tag: options.Tag = None,
    since: options.Since = None,
    user: options.User = None,
    where: options.Where = None,
    warehouse: options.Warehouse = None,
    as_json: options.Json = False,
) -> None:
    """List runs, best first.

    A run's `status` is what its log says: finished, incomplete, failed, or unknown if the log has no planned length and
    no end. Its `state` adds the time since it last logged: running, stalled, stopped, finished or failed. So one run
    can be both unknown and running. The table's status column shows the state, and for a stopped run the status. --json
    gives both.
    """
    from runlake.warehouse.query import overview
    from runlake.warehouse.query.connection import connect_to
    from runlake.warehouse.query.filters import NO_MATCH, Filters
    from runlake.warehouse.storage.manifest import read_snapshot

    connection = connect_to(snapshot := read_snapshot(warehouse), script=where or "")
    (filters := Filters(since, user, where)).apply(connection)
    selected = overview.selected_runs(matching, copies, state or (), tag or ())
    board = overview.leaderboard(connection, selected, sort, reverse)
    if as_json:
        print_json(board[:limit])
    elif filters.is_set and not board:
        say(NO_MATCH)
    elif tag and not board:
        say(f"No such run has the tag {' and '.join(tag)}.")
    elif state:
        _print_states(board, state, limit or _SHOWN_BY_DEFAULT)
    elif not board:
        say(f"No run's name holds {matching!r}." if matching else "There are no runs yet. Try: runlake ingest PATH")
    else:
        shown = board[: limit or _SHOWN_BY_DEFAULT]
        _print_boards(connection, shown, overview.has_cheap_curves(snapshot))
        if rest := board[len(shown) :]:
            others = {run["sorted_by"] for run in rest if run["value"] is not None} - {
                run["sorted_by"] for run in shown
            }
            ranked_by = f", some of them ranked by {', '.join(sorted(others)[:3])}" if others else ""
            say(f"and {len(rest):,} more{ranked_by}: see --limit")
    if not as_json and not (copies or state or tag) and (hidden := overview.count_copies(connection, matching)):
        say(f"Left out as copies of other runs: {hidden:,}. See --copies")


def _print_boards(connection: "DuckDBPyConnection", runs: list[dict[str, Any]], with_curves: bool) -> None:
    """Print one table for each metric and goal that the runs are sorted by.

    Runs without a value join the last one. `with_curves` adds a sparkline for each run.
    """
    from runlake.cli.output import screens
    from runlake.schemas.stored import SPLITS
    from runlake.warehouse.query.overview import downsampled_curves

    boards: list[list[dict[str, Any]]] = []
    order = itemgetter("sorted_by", "goal")
    for run in runs:
        if not boards or (run["value"] is not None and order(run) != order(boards[-1][0])):
            boards.append([])
        boards[-1].append(run)
    for board in boards:
        split, _, metric = board[0]["sorted_by"].partition("/")
        name = (split, metric) if metric and split in SPLITS else ("train", "loss")
        ids = [run["run_id"] for run in board]
        curves = downsampled_curves(connection, ids, screens.NARROW_CURVE, name) if with_curves else {}
        if board is not boards[0]:
            say()
        screens.print_leaderboard(board, {run_id: curve for (run_id, *_), curve in curves.items()}, "/".join(name))


def _print_states(board: list[dict[str, object]], states: list[State], limit: int) -> None:
    if not board:
        say(f"No run is {' or '.join(states)}.")
        return
    known = [name for name in ("max_steps", "last_seen_at", "eta", "error") if any(run[name] for run in board[:limit])]
    names = ["run", "state", "last_step", *known]
    print_table(names, [[run[name] for name in names] for run in board[:limit]])
    if len(board) > limit:
        say(f"and {len(board) - limit:,} more: see --limit")


def show(
    run: Annotated[str, typer.Argument(metavar="RUN", help="A run's name or id.")],
    warehouse: options.Warehouse = None,
    as_json: options.Json = False,
    everything: Annotated[bool, typer.Option("--all", help="Show every metric and param, however many.")] = False,
) -> None:
    """Show a run's origin, curves, params, checkpoints and findings.

    `runlake runs --help` explains a run's status and state.
    """
    from runlake.cli.output import screens
    from runlake.warehouse.query import overview
    from runlake.warehouse.query.provenance import origins

    connection, run_ids = open_runs(warehouse, [run], script="lineage")
    details = overview.details(connection, run_ids[0]) | origins(connection, run_ids[0])
    if as_json:
        print_json(details)
    else:
        curves = overview.downsampled_curves(connection, run_ids, screens.WIDE_CURVE)
        screens.print_run(details, {(split, metric): curve for (_, split, metric), curve in curves.items()}, everything)


def compare(
    runs: Annotated[list[str], typer.Argument(metavar="RUN", help="Names or ids of runs.")],
    warehouse: options.Warehouse = None,
    as_json: options.Json = False,
) -> None:
    """Show the params that differ between runs, and their best metrics and benchmarks."""
    from runlake.cli.output import screens
    from runlake.warehouse.query import overview

    comparison = overview.comparison(*open_runs(warehouse, runs))
    (print_json if as_json else screens.print_comparison)(comparison)


def report(
    runs: Annotated[
        list[str] | None, typer.Argument(metavar="RUN", help="Names or ids of runs. Default: all but copies.")
    ] = None,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="The file to write.")] = Path(
        "report.html"
    ),
    warehouse: options.Warehouse = None,
) -> None:
    """Write one HTML page with runs, curves and findings. It works offline."""
    from runlake.cli.output import results
    from runlake.cli.page import render
    from runlake.warehouse.query import page as queries

    results.require_outside_warehouse(output, warehouse)
    connection, run_ids = open_runs(warehouse, runs or [], script="last_loads")
    data = queries.report_data(connection, run_ids or None, render.VOCABULARY)
    with results.destination(output) as stream:
        stream.write(render.render_page(data).encode())
    say(f"Wrote {counted(data['count'], 'run')} to {output}")


def open_runs(warehouse: str | None, names: list[str], script: str = "") -> tuple["DuckDBPyConnection", list[str]]:
    """Connect to the warehouse, and return the connection and the ids of the runs with these names, aliases or ids.

    `script` is the SQL that the caller will run. Only the macros that it mentions are defined.
    """
    from runlake.warehouse.query.connection import connect_to
    from runlake.warehouse.query.overview import find_runs
    from runlake.warehouse.storage.provisional import read_held_snapshot

    snapshot = read_held_snapshot(warehouse)
    connection = connect_to(snapshot, script=script)
    return connection, find_runs(connection, names, snapshot) if names else []
