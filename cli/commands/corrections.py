"""`runlake merge` and `runlake split`."""

from typing import Annotated

import typer

from runlake.cli import options
from runlake.cli.output.terminal import counted, say, warn
from runlake.common.escapes import one_line


def merge(
    runs: Annotated[list[str], typer.Argument(metavar="RUN...", help="Names or ids of two or more runs.")],
    warehouse: options.Warehouse = None,
) -> None:
    """Join several runs into one. `split` undoes it."""
    from runlake.pipelines.load.corrections import merge_runs

    run = merge_runs(runs, warehouse, warn)
    say(one_line(f"Merged into {run.run} ({counted(run.points, 'point')})."))


def split(
    run: Annotated[str, typer.Argument(metavar="RUN", help="The name or id of a run.")],
    warehouse: options.Warehouse = None,
) -> None:
    """Take a run apart again, by undoing its last merge, resume, second logger or copy. `merge` undoes it."""
    from runlake.pipelines.load.corrections import split_run

    runs = split_run(run, warehouse, warn)
    say(f"Split into {counted(len(runs), 'run')}:")
    for each in runs:
        say(one_line(f"  {each.run} ({counted(each.points, 'point')})"))
