"""`runlake schedule`."""

from typing import Annotated

import typer

from runlake.cli import options
from runlake.cli.output.terminal import warn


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
    heartbeat: options.Heartbeat = None,
) -> None:
    """Load now, and then on a Prefect schedule until stopped.

    Uses the Prefect API in $PREFECT_API_URL, or else starts a Prefect server on this machine.
    """
    from runlake.pipelines.alerts.reporter import LoadReporter
    from runlake.pipelines.model.request import Request

    request = Request(paths, warehouse, exclude or [], workers, strict, export or [], notify or [], fail_on, heartbeat)
    LoadReporter(request)  # Refuses a mistyped URL before Prefect's slow import.
    from runlake.pipelines.flows import ingest_flow
    from runlake.pipelines.runners.prefect.schedule import schedule

    def alert(headline: str, message: str) -> None:
        for warning in LoadReporter(request).tell_of_incident(headline, message):
            warn(warning)

    schedule(ingest_flow, request, dask, every=every, cron=cron, notice=warn, alert=alert)
