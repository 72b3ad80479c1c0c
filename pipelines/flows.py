"""The load as a Prefect flow. It runs the stages of `ingest` as tasks, and has no logic of its own."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, cast

import runlake.pipelines.runners.prefect  # noqa: F401  Turns Prefect's telemetry off before it is imported.

# isort: split
from prefect import get_run_logger, task
from prefect.artifacts import create_markdown_artifact
from prefect.client.orchestration import get_client
from prefect.settings import PREFECT_API_URL, temporary_settings

from runlake.errors import RunlakeError
from runlake.escapes import one_line
from runlake.pipelines.alerts.watch import Watch
from runlake.pipelines.ingest import Observer, as_list, export_all, run_load
from runlake.pipelines.model.report import Report
from runlake.pipelines.runners.prefect import artifact, tasks
from runlake.pipelines.runners.prefect.api import prefect_api
from runlake.pipelines.runners.prefect.dask import dask_cluster, require_dask
from runlake.pipelines.runners.prefect.parameters import redacting_flow, restored
from runlake.pipelines.runners.retries import Runner


class IncompleteLoadError(RunlakeError):
    """The load was committed, and its report has errors."""

    def __init__(self, report: Report) -> None:
        super().__init__(" ".join(report.errors))
        self.report = report

    def __reduce__(self) -> tuple[type[RunlakeError], tuple[str]]:
        # Prefect keeps a failed run's error in a file for good, and a report can be large.
        return RunlakeError, (str(self),)


@redacting_flow
def ingest_flow(
    paths: str | Path | list[str | Path],
    warehouse: str | Path | None = None,
    exclude: str | list[str] | None = None,
    workers: int | None = None,
    strict: bool = False,
    export: str | Path | list[str | Path] | None = None,
    dask: str | None = None,
    notify: str | list[str] | None = None,
    fail_on: str | None = None,
) -> Report:
    """Load training logs into a runlake warehouse, and report what changed.

    If the report has errors the run fails, with an error that holds it as `report`.

    Args:
        paths: Folders, files or URLs with training logs.
        warehouse: The warehouse's folder or s3:// URL. Default: $RUNLAKE_WAREHOUSE, or `lake`.
        exclude: Globs for the files and folders to leave out.
        workers: How many batches run at once. Default: one a core, or one a thread of the Dask cluster.
        strict: Fail if any file is quarantined or has rejected rows.
        export: Where to export to after the load.
        dask: The address of a Dask scheduler, whose workers then read and write.
        notify: apprise URLs for alerts. In a deployment, write `${VARIABLE}` in place of a secret.
        fail_on: `error` or `warning`: fail if a run under the paths has a finding that grave.
    """
    logger = get_run_logger()
    observer = Observer(notice=lambda message: logger.warning(one_line(message)))
    given = restored("paths", as_list(paths))
    watch = Watch(given, warehouse, restored("notify", as_list(notify or ())), fail_on, bool(PREFECT_API_URL.value()))
    with watch.failures(observer.notice):
        with _workers(dask) as (runner, threads):
            report = run_load(
                given,
                warehouse,
                exclude=exclude or (),
                workers=threads if workers is None else workers,
                strict=strict,
                runner=runner,
                run_stage=tasks.run_as_task,
                observer=observer,
            )
        for destination in restored("export", as_list(export or ())):
            _export(tasks.Opaque(report), destination, return_state=True)
    watch.finish(report)
    logger.info(artifact.summary(report))
    for warning in report.warnings:
        observer.notice(warning)
    create_markdown_artifact(artifact.as_markdown(report), key="runlake-report")
    if not report.ok:
        raise IncompleteLoadError(report)
    return report


@task(name="export", **tasks.UNCACHED)
def _export(report: tasks.Opaque[Report], destination: str) -> None:
    """Fails as a task if the export does. The report has the reason either way."""
    errors = report.content.errors
    before = len(errors)
    export_all(report.content, [destination], lambda message: get_run_logger().warning(one_line(message)))
    if errors[before:]:
        raise RunlakeError(" ".join(errors[before:]))


@contextmanager
def _workers(dask: str | None) -> Iterator[tuple[Runner, int | None]]:
    # Workers inherit these settings. Not told of a temporary server's address, each would start one of its own.
    with temporary_settings({PREFECT_API_URL: str(get_client(sync_client=True).api_url).rstrip("/")}):
        if dask:
            with dask_cluster(dask) as cluster:
                yield cluster
        else:
            yield tasks.run_as_tasks, None


def ingest_once(paths: list[str], warehouse: str | None, **options: Any) -> Report:
    """Run `ingest_flow` on the configured Prefect API, or else on a temporary one. It ends as `ingest` does."""
    if options.get("dask"):
        require_dask()
    with prefect_api(temporary=True):
        try:
            return cast(Report, ingest_flow([*paths], warehouse, **options))
        except IncompleteLoadError as error:
            return error.report
