"""`runlake schedule`."""

from typing import Annotated

import typer

from runlake.cli import options
from runlake.cli.terminal import warn


def schedule(
    paths: options.Paths,
    every: Annotated[str | None, typer.Option(metavar="TIME", help="The interval, such as 30s, 10m or 1h30m.")] = None,
    cron: Annotated[str | None, typer.Option(metavar="EXPR", help="A cron expression, in UTC.")] = None,
    warehouse: options.Warehouse = None,
    exclude: options.Exclude = None,
    workers: options.Workers = None,
    strict: options.Strict = False,
    dask: options.Dask = None,
    export: options.Export = None,
    notify: options.Notify = None,
    fail_on: options.FailOn = None,
) -> None:
    """Load now, and then on a Prefect schedule until stopped.

    Uses the Prefect API in $PREFECT_API_URL, or else starts a Prefect server on this machine.
    """
    from runlake.pipelines.alerts.watch import Watch

    Watch(paths, warehouse, notify or (), fail_on)  # Refuses a mistyped URL.
    from runlake.pipelines.flows import ingest_flow
    from runlake.pipelines.runners.prefect.schedule import schedule

    schedule(
        ingest_flow,
        paths,
        warehouse,
        every=every,
        cron=cron,
        notice=warn,
        exclude=exclude,
        workers=workers,
        strict=strict,
        dask=dask,
        export=export,
        notify=notify,
        fail_on=fail_on,
    )
