"""`runlake sweep`, `checkpoints` and `tag`."""

from typing import Annotated, Any

import typer

from runlake.cli import options
from runlake.cli.runs import open_runs
from runlake.cli.terminal import counted, in_units, print_json, print_table, say, warn

_GROUPS_SHOWN = 40
_SETTINGS_SHOWN = 6
_CHECKPOINTS_SHOWN = 1000


def sweep(
    matching: Annotated[str, typer.Argument(metavar="TEXT", help="Only runs whose name holds this text.")] = "",
    by: Annotated[
        str | None,
        typer.Option(metavar="NAMES", help="Hyperparameters or params, with commas between. Default: those that vary."),
    ] = None,
    metric: Annotated[
        str | None, typer.Option("--metric", metavar="METRIC", help="Default: eval/loss, or else train/loss.")
    ] = None,
    since: options.Since = None,
    where: options.Where = None,
    warehouse: options.Warehouse = None,
    as_json: options.Json = False,
) -> None:
    """Group runs by their settings, best group first."""
    from runlake.warehouse.query import sweeps
    from runlake.warehouse.query.filters import NO_MATCH, Filters

    connection, _ = open_runs(warehouse, [], where or "")
    (filters := Filters(since, where)).apply(connection)
    metric = sweeps.choose_runs(connection, matching, metric)
    if by is None:
        from runlake.pipelines.checks.hyperparameters import column_from, defines_experiment

        names = sweeps.varying(connection, defines_experiment, column_from)
    else:
        names = list(dict.fromkeys(filter(None, map(str.strip, by.split(",")))))
    groups = sweeps.groups(connection, names) if metric else []
    if as_json:
        print_json({"metric": metric, "by": names, "groups": groups})
        return
    if filters.is_set and not groups:
        say(NO_MATCH)
        return
    if not groups:
        say(f"No run with points has {matching!r} in its name." if matching else "There are no runs with points yet.")
        return
    shown = names if by else names[:_SETTINGS_SHOWN]
    counts = [name for name in ("unfinished", "non_finite") if any(group[name] for group in groups)]
    results = ["runs", *counts, "mean", "spread", "best", "best_run"]
    rows = [[*(each["settings"][name] for name in shown), *map(each.get, results)] for each in groups[:_GROUPS_SHOWN]]
    print_table([*shown, *results], rows)
    if len(groups) > len(rows):
        say(f"and {len(groups) - len(rows):,} more: see --json")
    say(f"\nBy each run's {'last' if str(metric).startswith('train/') else 'best'} {metric}.")
    if hidden := names[len(shown) :]:
        more = f" and {len(hidden) - 10:,} more" if len(hidden) > 10 else ""
        warn(f"The groups also differ in {', '.join(hidden[:10])}{more}. Choose with --by.")


def checkpoints(
    runs: Annotated[list[str] | None, typer.Argument(metavar="RUN", help="Default: all.")] = None,
    deletable: Annotated[
        bool, typer.Option("--deletable", help="Only those for which better and later ones are proved to exist.")
    ] = False,
    warehouse: options.Warehouse = None,
    as_json: options.Json = False,
) -> None:
    """List the checkpoints on disk, with their sizes. Nothing is deleted."""
    from runlake.pipelines.checks.goals import may_be_score
    from runlake.pipelines.model.saved import series_of
    from runlake.warehouse.query.checkpoints import on_disk

    listed = on_disk(*open_runs(warehouse, runs or []), may_be_score, series_of)
    spare = [each for each in listed if each["deletable"]]
    found = spare if deletable else listed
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
    say(f"{_total(spare)} can go." if deletable else f"{_total(found)} on disk. {_total(spare)} can go.")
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
    """Set and remove tags of runs, and print those that they have."""
    from runlake.warehouse.query.overview import among

    if to_set or remove:
        from runlake.pipelines.load.tags import change_tags, parse_tags

        change_tags(runs, warehouse, parse_tags(to_set or ()), remove or [], warn)
    connection, run_ids = open_runs(warehouse, runs)
    if rows := connection.execute(f"select run, key, value from tags where {among(run_ids)} order by all").fetchall():
        print_table(["run", "key", "value"], rows)
    else:
        say("No tags. Set one with --set KEY=VALUE.")
