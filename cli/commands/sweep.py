"""`runlake sweep`."""

from collections.abc import Sequence
from typing import Annotated, Any

import typer

from runlake.cli import options
from runlake.cli.commands.runs import open_runs
from runlake.cli.output.terminal import counted, print_json, print_table, say, warn
from runlake.common.escapes import one_line

_GROUPS_SHOWN = 40
_SETTINGS_SHOWN = 6
_NAMES_SHOWN = 10


def sweep(
    matching: options.Matching = "",
    by: Annotated[
        str | None,
        typer.Option(metavar="NAMES", help="Hyperparameters or params, with commas between. Default: those that vary."),
    ] = None,
    metric: Annotated[
        str | None,
        typer.Option(
            "--metric",
            metavar="METRIC",
            help="A metric, a benchmark or `main`. Default: the loss, or the main metric in its place.",
        ),
    ] = None,
    since: options.Since = None,
    user: options.User = None,
    where: options.Where = None,
    warehouse: options.Warehouse = None,
    as_json: options.Json = False,
) -> None:
    """Group runs by their settings, best group first, and say whether the winner is clear."""
    from runlake.pipelines.checks.hyperparameters import column_from, defines_experiment
    from runlake.warehouse.query import overview, sweeps
    from runlake.warehouse.query.filters import NO_MATCH, Filters

    connection, _ = open_runs(warehouse, [], where or "")
    (filters := Filters(since, user, where)).apply(connection)
    names = None if by is None else list(dict.fromkeys(filter(None, map(str.strip, by.split(",")))))
    result = sweeps.sweep(connection, overview.selected_runs(matching), metric, names, defines_experiment, column_from)
    if as_json:
        print_json(result)
    elif filters.is_set and not result["groups"]:
        say(NO_MATCH)
    elif not result["groups"]:
        say(f"No run with points has {matching!r} in its name." if matching else "There are no runs with points yet.")
    else:
        important = [each["name"] for each in result["importances"] or ()]
        shown = names or list(dict.fromkeys([*important, *result["by"]]))[:_SETTINGS_SHOWN]
        _print_groups(result["groups"], shown)
        _print_verdict(result, sweeps.verdict(result))
        if hidden := [name for name in result["by"] if name not in shown]:
            warn(f"The groups also differ in {_listed(hidden)}. Choose with --by.")
        if result["partly_known"]:
            warn(f"Not grouped by params that some runs only lack: {_listed(result['partly_known'])}.")


def _print_groups(groups: Sequence[dict[str, Any]], settings: Sequence[str]) -> None:
    counts = [name for name in ("unfinished", "non_finite") if any(group[name] for group in groups)]
    has_repeats = any(group["runs"] > 1 for group in groups)
    results = ["runs", *counts, "mean", *(["spread", "95% interval", "best"] if has_repeats else []), "best_run"]
    rows = []
    for group in groups[:_GROUPS_SHOWN]:
        interval = None if group["ci_low"] is None else f"±{(group['ci_high'] - group['ci_low']) / 2:.2g}"
        cells = group | {"95% interval": interval}
        rows.append([*(group["settings"][name] for name in settings), *(cells[name] for name in results)])
    print_table([*settings, *results], rows)
    if len(groups) > len(rows):
        say(f"and {len(groups) - len(rows):,} more: see --json")


def _print_verdict(result: dict[str, Any], verdict: str) -> None:
    metric = result["metric"]
    if metric.startswith("train/"):
        say(f"\nBy each run's final {one_line(metric)}, or the mean of its last points where those are noisy.")
    else:
        say(f"\nBy each run's best {one_line(metric)}.")
    if result["left_out"]:
        say(f"Left out, as this does not measure them: {counted(result['left_out'], 'run')}.")
    if verdict:
        say(verdict)
    if result["importances"]:
        say("\nParams that mattered, with the share of the ranking that each explains:")
        for each in result["importances"]:
            twins = f", which varies in step with {_listed(each['varies_with'])}" if each["varies_with"] else ""
            say(f"  {each['share']:4.0%}  {_listed([each['name']])} (p = {each['p_value']:.2g}){twins}")
    elif result["importances"] is not None:
        say("No param explains the ranking better than it explains a shuffled one.")


def _listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - _NAMES_SHOWN:,} more" if len(names) > _NAMES_SHOWN else ""
    return ", ".join(map(one_line, names[:_NAMES_SHOWN])) + more
