"""`runlake export`."""

from typing import Annotated

import typer

from runlake.cli import options
from runlake.cli.output.terminal import counted, say, warn


def export(
    destination: Annotated[
        str,
        typer.Argument(
            metavar="DEST",
            help="A file that ends in .duckdb, a folder or s3://BUCKET/PREFIX for Parquet, "
            "either of those ending in .delta for Delta Lake, or postgresql://USER@HOST/DATABASE?schema=NAME.",
        ),
    ],
    warehouse: options.Warehouse = None,
    replace: Annotated[
        bool, typer.Option("--replace", help="Write everything anew, also over another warehouse's export.")
    ] = False,
) -> None:
    """Copy the tables to a DuckDB file, a Parquet folder, Delta Lake or PostgreSQL, for BI tools."""
    from runlake.warehouse.export import export

    done = export(warehouse, destination, replace=replace, notify=warn)
    if not done.changed:
        say(f"{done.destination} is up to date.")
        return
    removed = f", {counted(done.removed, 'run')} removed" if done.removed else ""
    written = f"{counted(done.runs, 'run')} with {counted(done.points, 'point')} written"
    say(f"Exported to {done.destination}: {written}{removed}.")
