"""`runlake status`."""

import time
from typing import Annotated, Any

import typer

from runlake.cli import options
from runlake.cli.output.terminal import counted, in_units, print_json, print_table, say, warn
from runlake.common.escapes import one_line
from runlake.errors import UsageError


def status(
    paths: Annotated[
        list[str] | None, typer.Argument(metavar="[PATH]...", help="Only these ingested paths. Default: all.")
    ] = None,
    warehouse: options.Warehouse = None,
    max_age: Annotated[
        str | None, typer.Option(metavar="TIME", help="Exit 1 if a path has had no successful load for this long.")
    ] = None,
    drop: Annotated[bool, typer.Option("--drop", help="Stop listing these paths. Their runs are kept.")] = False,
    as_json: options.Json = False,
) -> None:
    """Show when each path was last loaded, and how that went."""
    from runlake.pipelines.discover.walk import stored_path
    from runlake.pipelines.runners.interval import read_interval
    from runlake.warehouse.query.health import read_health
    from runlake.warehouse.storage.last_loads import drop_last_loads
    from runlake.warehouse.storage.manifest import read_snapshot
    from runlake.warehouse.storage.store import writing

    # The time is taken first, since a slow answer from the storage does not make a load older.
    now, limit_s = time.time(), None if max_age is None else read_interval(max_age, "--max-age").total_seconds()
    snapshot, chosen = read_snapshot(warehouse), list(map(stored_path, paths or ()))
    health = read_health(snapshot)
    loads = [load for load in health.paths if not chosen or load["path"] in chosen]
    unknown = [path for path in chosen if path not in {load["path"] for load in loads}]
    if drop:
        if unknown or not chosen:
            raise UsageError("--drop takes one or more of the paths that `runlake status` lists.")
        with writing(snapshot.root):
            drop_last_loads(snapshot.root, chosen)
        say(f"Dropped {counted(len(chosen), 'path')}. A path is listed again once it is loaded.")
        return

    problems = [f"No load of {path} is recorded." for path in unknown]
    if limit_s is not None:
        stale = (each for each in loads if each["succeeded_at"] is None or now - each["succeeded_at"] > limit_s)
        problems += [f"{each['path']} has had no successful load in the last {max_age}." for each in stale]
        problems += [] if loads or chosen else ["No load is recorded."]
    if as_json:
        print_json({"warehouse": str(snapshot.root), **health._asdict(), "paths": list(map(_with_dates, loads))})
    else:
        _print_loads(loads, now)
        say(
            f"{snapshot.root} holds {counted(health.runs, 'run')} in {in_units(health.disk_bytes)}, "
            f"with {counted(health.doubts, 'open doubt')} and {counted(health.quarantined, 'quarantined file')}."
        )
    for problem in problems:
        warn(one_line(f"Error: {problem}"))
    raise typer.Exit(1 if problems else 0)


def _print_loads(loads: list[dict[str, Any]], now: float) -> None:
    if not loads:
        return
    rows = [
        (
            load["path"],
            _ago(load["finished_at"], now),
            "failed" if load["error"] else "ok",
            _ago(load["succeeded_at"], now),
            load["doubts"],
            load["quarantined"],
        )
        for load in loads
    ]
    print_table(["path", "last_load", "outcome", "last_success", "doubts", "quarantined"], rows)
    say()
    for error in dict.fromkeys(load["error"] for load in loads if load["error"]):
        say(one_line(f"Failed: {error}"))


def _ago(moment: float | None, now: float) -> str:
    if moment is None:
        return "never"
    seconds = max(0, now - moment)
    unit, length = next((each for each in (("d", 86400), ("h", 3600), ("min", 60)) if seconds >= 2 * each[1]), ("s", 1))
    return f"{seconds // length:.0f} {unit} ago"


def _with_dates(load: dict[str, Any]) -> dict[str, Any]:
    from datetime import UTC, datetime

    return {
        name: datetime.fromtimestamp(value, UTC) if name.endswith("_at") and value is not None else value
        for name, value in load.items()
    }
