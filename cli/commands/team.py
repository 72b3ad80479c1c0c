"""`runlake checkpoints` and `tag`."""

from typing import Annotated, Any

import typer

from runlake.cli import options
from runlake.cli.commands.runs import open_runs
from runlake.cli.output.terminal import counted, in_units, print_json, print_table, say, warn

_CHECKPOINTS_SHOWN = 1000


def checkpoints(
    runs: Annotated[list[str] | None, typer.Argument(metavar="RUN", help="Names or ids of runs. Default: all.")] = None,
    deletable: Annotated[
        bool, typer.Option("--deletable", help="Only checkpoints whose run also has a better and a later complete one.")
    ] = False,
    warehouse: options.Warehouse = None,
    as_json: options.Json = False,
) -> None:
    """List the checkpoints on disk, with their sizes. Nothing is deleted."""
    from runlake.pipelines.checks.goals import may_be_score
    from runlake.pipelines.model.saved import series_of
    from runlake.warehouse.query.checkpoints import on_disk

    listed = on_disk(*open_runs(warehouse, runs or []), may_be_score, series_of)
    not_needed = [each for each in listed if each["deletable"]]
    found = not_needed if deletable else listed
    if as_json:
        print_json(found)
        return
    if found:
        last = ["path"] if deletable else ["keep", "path"]
        rows = [
            [each["run"], _certain_step(each), in_units(each["bytes"]), each["has_weights"], *map(each.get, last)]
            for each in found[:_CHECKPOINTS_SHOWN]
        ]
        print_table(["run", "step", "size", "weights", *last], rows)
        say(f"and {len(found) - len(rows):,} more: see --json\n" if len(found) > len(rows) else "")
    say(f"{_total(not_needed)} can go." if deletable else f"{_total(found)} on disk. {_total(not_needed)} can go.")
    if deletable and (unknown := [each for each in listed if each["doubt"] or each["complete"] is None]):
        say(f"{_total(unknown)} could not be judged. `runlake checkpoints` says why.")


def _certain_step(checkpoint: dict[str, Any]) -> int | None:
    return None if checkpoint["doubt"] else checkpoint["step"]


def _total(found: list[dict[str, Any]]) -> str:
    sizes = {each["path"]: each["bytes"] or 0 for each in found}
    return f"{counted(len(sizes), 'checkpoint')} ({in_units(sum(sizes.values()))})"


def tag(
    runs: Annotated[list[str], typer.Argument(metavar="RUN", help="Names or ids of runs.")],
    to_set: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY[=VALUE]", help="Set a tag. Can be repeated.")
    ] = None,
    remove: Annotated[list[str] | None, typer.Option(metavar="KEY", help="Remove a tag. Can be repeated.")] = None,
    warehouse: options.Warehouse = None,
) -> None:
    """Set and remove tags of runs, and print the tags that the runs then have."""
    from runlake.warehouse.query.overview import among

    if to_set or remove:
        from runlake.pipelines.load.tags import change_tags, parse_tags

        change_tags(runs, warehouse, parse_tags(to_set or ()), remove or [], warn)
    connection, run_ids = open_runs(warehouse, runs)
    if rows := connection.execute(f"select run, key, value from tags where {among(run_ids)} order by all").fetchall():
        print_table(["run", "key", "value"], rows)
    else:
        say("No tags. Set one with --set KEY=VALUE.")
