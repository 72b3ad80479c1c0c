"""`runlake forget` and `runlake verify`."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from runlake.cli import options
from runlake.cli.output.terminal import counted, say, warn
from runlake.common.escapes import one_line
from runlake.errors import RunlakeError, UsageError

if TYPE_CHECKING:
    from runlake.pipelines.load.forget import Selection


def forget(
    runs: Annotated[
        list[str], typer.Argument(metavar="RUN", help="Names or ids of runs, or globs for names, such as 'sweep/*'.")
    ],
    warehouse: options.Warehouse = None,
    purge: Annotated[
        bool, typer.Option("--purge", help="Also erase their rows, paths and scores from the warehouse's files now.")
    ] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask before removing what a glob matches.")] = False,
) -> None:
    """Remove runs from the warehouse. Later loads leave them out until their logs change."""
    from runlake.pipelines import ingest

    def confirm(selection: "Selection") -> None:
        _list(selection, "purge" if purge else "forget")
        if selection.used_glob and not yes:
            _ask()

    for name in ingest.forget(runs, warehouse, warn, purge=purge, confirm=confirm):
        say(f"{'Purged' if purge else 'Forgot'} {name}")


def _list(selection: "Selection", verb: str) -> None:
    warn(f"About to {verb} {counted(len(selection.runs), 'run')}:")
    for run in selection.runs:
        size = "already forgotten" if run["forgotten"] else counted(run["points"], "point")
        warn(one_line(f"  {run['run']} ({size}) from {run['path']}"))


def _ask() -> None:
    print("History that the logs no longer hold cannot be restored. Go on? [y/N] ", end="", file=sys.stderr, flush=True)
    if not (answer := sys.stdin.readline() if sys.stdin else ""):
        warn("")
        raise UsageError("Nothing was removed, as there was no answer. Add --yes to go on without one.")
    if answer.strip().lower() not in ("y", "yes"):
        raise RunlakeError("Nothing was removed.")


def verify(
    warehouse: options.Warehouse = None,
    repair: Annotated[
        bool,
        typer.Option("--repair", help="Set damaged files aside for the next ingest to redo. Rebuild the catalog."),
    ] = False,
) -> None:
    """Check every stored file against its checksum and schema."""
    from runlake.pipelines.settings import read_settings
    from runlake.warehouse.storage.location import resolve
    from runlake.warehouse.verify import verify

    root = resolve(warehouse)
    timeout_s = read_settings(root).lock_timeout_s
    problems = verify(root, repair=repair, timeout_s=timeout_s, notify=say)
    if problems and repair:
        problems = verify(root)
    for problem in problems:
        say(str(problem))
    if problems:
        raise typer.Exit(1)
    if repair:
        from runlake.pipelines.load.changing import end_provisional_commits

        end_provisional_commits(root, say, timeout_s)
    say(f"{root} is sound.")
