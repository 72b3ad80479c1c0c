"""`runlake forget` and `runlake verify`."""

from typing import Annotated

import typer

from runlake.cli import options
from runlake.cli.terminal import say, warn


def forget(
    runs: Annotated[list[str], typer.Argument(metavar="RUN...", help="Names or ids of runs.")],
    warehouse: options.Warehouse = None,
) -> None:
    """Remove runs. They stay out until their files change."""
    from runlake.pipelines import forget

    for name in forget.forget(runs, warehouse, warn):
        say(f"Forgot {name}")


def verify(warehouse: options.Warehouse = None) -> None:
    """Check every stored file against its checksum and schema."""
