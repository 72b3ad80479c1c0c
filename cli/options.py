"""Arguments and options that several commands share."""

from typing import Annotated

import typer

Warehouse = Annotated[
    str | None,
    typer.Option(
        "--warehouse",
        "-w",
        metavar="DIR",
        help="The warehouse: a folder or s3://BUCKET/PREFIX. Default: $RUNLAKE_WAREHOUSE, or `lake`.",
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
RawCsv = Annotated[
    bool, typer.Option("--raw-csv", help="In CSV, do not guard text that a spreadsheet would run as a formula.")
]
Paths = Annotated[list[str], typer.Argument(metavar="PATH", help="Folders, files or URLs with training logs.")]
Exclude = Annotated[
    list[str] | None, typer.Option(metavar="GLOB", help="Leave out files and folders that match. Can be repeated.")
]
Workers = Annotated[int | None, typer.Option(metavar="N", min=1, help="Worker processes. Default: one for each core.")]
Strict = Annotated[
    bool, typer.Option("--strict", help="Fail on a quarantined file, a rejected row or a folder that is now empty.")
]
Dask = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Read and write on this Dask cluster's workers.")]
Notify = Annotated[
    list[str] | None,
    typer.Option(metavar="URL", help="Send alerts to this apprise URL, and to $RUNLAKE_NOTIFY. Can be repeated."),
]
FailOn = Annotated[
    str | None, typer.Option(metavar="SEVERITY", help="`error` or `warning`: fail on a finding at least that severe.")
]
Heartbeat = Annotated[
    str | None, typer.Option(metavar="URL", help="Call this after a successful load. Default: $RUNLAKE_HEARTBEAT.")
]
Export = Annotated[
    list[str] | None, typer.Option(metavar="DEST", help="Export after the load, as `export` does. Can be repeated.")
]
Matching = Annotated[str, typer.Argument(metavar="TEXT", help="Only runs whose name holds this text.")]
Tag = Annotated[list[str] | None, typer.Option(metavar="KEY[=VALUE]", help="Only runs with this tag. Can be repeated.")]
Since = Annotated[
    str | None, typer.Option(metavar="TIME", help="Only runs that have logged since then: `12h`, `7d` or a date.")
]
User = Annotated[str | None, typer.Option(metavar="NAME", help="Only the runs of this person.")]
Where = Annotated[str | None, typer.Option(metavar="SQL", help="Only runs that meet this condition.")]
