"""The load as a Prefect flow.

    discover → plan → extract → normalize → validate → link → check → load → commit → export
                      └───────── once for each batch of run folders ─────────┘

A batch's tasks all run in one worker process, so its points never travel. The tasks call the same functions as a plain
`runlake ingest`, and the same driver, `ingest.run_pipeline`, takes the warehouse's lock and hands out the batches.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import runlake.pipelines.runners.prefect  # noqa: F401  Turns Prefect's telemetry off before it is imported.

# isort: split
from prefect import get_run_logger
from prefect.artifacts import create_markdown_artifact
from prefect.client.orchestration import get_client
from prefect.settings import PREFECT_API_URL, temporary_settings

from runlake.common.escapes import one_line
from runlake.errors import RunlakeError
from runlake.pipelines.alerts.reporter import LoadReporter, prefect_api_is_set
from runlake.pipelines.discover.batches import Batch, RunFolder
from runlake.pipelines.discover.listing import Listing
from runlake.pipelines.ingest import Observer, Pipeline, run_pipeline
from runlake.pipelines.load.outcome import Outcome
from runlake.pipelines.load.state import LoadState
from runlake.pipelines.load.tables import Tables
from runlake.pipelines.model.report import Report
from runlake.pipelines.model.request import Request, as_list
from runlake.pipelines.runners import committer, stages
from runlake.pipelines.runners.prefect import artifact, labels
from runlake.pipelines.runners.prefect.api import prefect_api
from runlake.pipelines.runners.prefect.dask import dask_cluster, require_dask
from runlake.pipelines.runners.prefect.parameters import redacting_flow, restored
from runlake.pipelines.runners.prefect.tasks import local_workers, new_graph, record_rows, stage
from runlake.pipelines.runners.retries import Runner
from runlake.pipelines.runners.stages import FolderLogs, FolderRuns, FolderSegments, Staged
from runlake.warehouse.export import Exported
from runlake.warehouse.writer import Writer

STAGED_BATCHES = 8
"""How many batches get a task for each stage. Later batches are one task each, since recording six tasks costs Prefect
about as much time as a batch's own work.
"""


@stage(labels.of_paths, retried=True)
def discover(paths: Sequence[str], exclude: Sequence[str]) -> Listing:
    """List the files that may be logs."""
    return committer.discover(paths, exclude)


@stage(labels.of_listing, retried=True)
def plan(listing: Listing, state: LoadState) -> list[RunFolder]:
    """Find the run folders that have changed since they were loaded."""
    return committer.plan(listing, state)


@stage(labels.of_batch, retried=True)
def extract(batch: Batch) -> Staged[FolderLogs]:
    """Read each log with the reader of its format."""
    return stages.extract(batch)


# The next four stages consume their input. After a transient error in one, the driver runs the whole batch again.


@stage(labels.of_batch)
def normalize(logs: Staged[FolderLogs]) -> Staged[FolderSegments]:
    """Give the points their steps, splits and names, and cut them into segments."""
    return stages.normalize(logs)


@stage(labels.of_batch)
def validate(segments: Staged[FolderSegments]) -> Staged[FolderSegments]:
    """Check the points against their pandera schema, and set aside those that fail."""
    return stages.validate(segments)


@stage(labels.of_batch)
def link(segments: Staged[FolderSegments]) -> Staged[FolderRuns]:
    """Join new and stored segments into runs."""
    return stages.link(segments)


@stage(labels.of_batch)
def check(runs: Staged[FolderRuns]) -> Tables:
    """Summarise each run, and look for findings."""
    return stages.check(runs)


@stage(labels.of_batch, retried=True)
def load(tables: Tables) -> Outcome:
    """Write the batch's Parquet files."""
    return stages.load(tables)


@stage(labels.of_warehouse, retried=True, materializes=labels.warehouse_asset)
def commit(state: LoadState) -> Report:
    """Publish the batches' files in one step."""
    report = committer.commit(state)
    record_rows(runs=report.total_runs, points=report.total_points, points_added=report.points_added)
    return report


@stage(retried=True)
def sql_checks(writer: Writer, state: LoadState) -> list[str]:
    """Run the checks in the warehouse's `checks` folder."""
    return committer.sql_checks(writer, state)


@stage(labels.of_destination, retried=True, materializes=labels.export_asset, is_leaf=True)
def export(report: Report, destination: str, notice: Callable[[str], None]) -> Exported:
    """Bring a copy of the tables up to date."""
    exported = committer.export(report, destination, notice)
    record_rows(runs=report.total_runs, points=report.total_points, points_written=exported.points)
    return exported


@stage(labels.of_batch, retried=True)
def extract_to_load(batch: Batch) -> Outcome:
    """Take a batch through all stages from `extract` to `load`."""
    return stages.process_batch(batch)


def process_batch(batch: Batch) -> Outcome:
    """Take a batch through the stages, as one task for each stage or, after `STAGED_BATCHES` batches, as one task."""
    if batch.number >= STAGED_BATCHES:
        return extract_to_load(batch)
    return load(check(link(validate(normalize(extract(batch))))))


class IncompleteLoadError(RunlakeError):
    """The load was committed, but its report has errors."""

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
    heartbeat: str | None = None,
) -> Report:
    """Load training logs into a runlake warehouse, and report what changed.

    If the report has errors the run fails, with an error that holds it as `report`.

    Args:
        paths: Folders, files or URLs with training logs.
        warehouse: The warehouse's folder or s3:// URL. Default: $RUNLAKE_WAREHOUSE, or `lake`.
        exclude: Globs for the files and folders to leave out.
        workers: How many batches run at once. Default: one a core, or one a thread of the Dask cluster.
        strict: Fail if any file is quarantined or has rejected rows, or a folder that held logs is empty.
        export: Where to export to after the load.
        dask: The address of a Dask scheduler, whose workers then read and write.
        notify: apprise URLs for alerts. In a deployment, write `${VARIABLE}` in place of a secret.
        fail_on: `error` or `warning`: fail if a run under the paths has a finding at least that severe.
        heartbeat: A URL to call after a successful load. In a deployment, write `${VARIABLE}` in its place.
    """
    logger = get_run_logger()
    observer = Observer(notice=lambda message: logger.warning(one_line(message)))
    request = Request(
        paths=restored("paths", as_list(paths)),
        warehouse=warehouse,
        exclude=as_list(exclude),
        workers=workers,
        strict=strict,
        export=restored("export", as_list(export or ())),
        notify=restored("notify", as_list(notify or ())),
        fail_on=fail_on,
        heartbeat=restored("heartbeat", heartbeat),
    )
    reporter = LoadReporter(request, has_prefect_api=bool(PREFECT_API_URL.value()))
    with new_graph():
        report = run_pipeline(request, replace(TASKS, workers=lambda: _workers(dask)), reporter, observer)
    logger.info(artifact.summary(report))
    for warning in report.warnings:
        observer.notice(warning)
    create_markdown_artifact(artifact.as_markdown(report), key="runlake-report")
    if not report.ok:
        raise IncompleteLoadError(report)
    return report


TASKS = Pipeline(discover=discover, plan=plan, commit=commit, sql_checks=sql_checks, export=export)


@contextmanager
def _workers(dask: str | None) -> Iterator[tuple[Runner, int]]:
    """Yield a runner for the batches, on the Dask cluster at `dask` or else locally, and its number of workers."""
    # Workers inherit these settings. Without a temporary server's address, each would start its own server.
    with (
        temporary_settings({PREFECT_API_URL: str(get_client(sync_client=True).api_url).rstrip("/")}),
        dask_cluster(dask, process_batch) if dask else local_workers(process_batch) as workers,
    ):
        yield workers


def ingest_once(request: Request, dask: str | None, notice: Callable[[str], None]) -> Report:
    """Run `ingest_flow` on the configured Prefect API, or else on a temporary one, and return the report.

    As with a plain `ingest`, a report that has errors is returned and not raised.
    """
    with ExitStack() as stack:
        # The flow reports its own failures, but not that it could not start.
        with LoadReporter(request, prefect_api_is_set()).failures(notice):
            if dask:
                require_dask()
            stack.enter_context(prefect_api(temporary=True))
        parameters: dict[str, Any] = vars(request) | {"dask": dask}
        try:
            return cast(Report, ingest_flow(**parameters))
        except IncompleteLoadError as error:
            return error.report
