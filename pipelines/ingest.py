"""The driver of a load, for the command, `runlake.ingest` and the flow: discover, plan, hand out batches, commit."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial

from msgspec.structs import replace

from runlake.errors import RunlakeError, UsageError
from runlake.pipelines.alerts.reporter import LoadReporter, prefect_api_is_set
from runlake.pipelines.discover.batches import RunFolder
from runlake.pipelines.discover.listing import Listing
from runlake.pipelines.discover.walk import require_paths
from runlake.pipelines.load.changing import open_writer, rooted
from runlake.pipelines.load.findings import new_findings
from runlake.pipelines.load.forget import Selection, forget_runs, select_runs
from runlake.pipelines.load.purged_files import leave_out_purged
from runlake.pipelines.load.state import LoadState
from runlake.pipelines.model.layout import is_within
from runlake.pipelines.model.report import FileProblem, Report, empty_path_warning
from runlake.pipelines.model.request import AnyPath, Request, as_list
from runlake.pipelines.model.rows import FileRow
from runlake.pipelines.runners import committer
from runlake.pipelines.runners.early_listing import EarlyListing
from runlake.pipelines.runners.local import import_for_the_commit, import_for_workers, local_workers
from runlake.pipelines.runners.plugins import plugin_warnings
from runlake.pipelines.runners.retries import Retries, Runner
from runlake.pipelines.settings import NotifySettings, Settings, glob_matcher, read_settings
from runlake.schemas.stored import SQL_FINDINGS
from runlake.warehouse.catalog import broken_views
from runlake.warehouse.storage.location import SETTINGS, USER_CHECKS, resolve
from runlake.warehouse.storage.manifest import read_snapshot
from runlake.warehouse.writer import Writer

COMMIT_EVERY_S = 60.0


@dataclass(frozen=True)
class Observer:
    """Callbacks through which a load tells its caller what is happening."""

    notice: Callable[[str], None] = lambda message: None
    """Called with a message that should not wait for the report, such as that another writer holds the lock."""
    progress: Callable[[int, int], None] = lambda done, total: None
    """Called with the number of changed run folders that are done, and their total."""


@dataclass(frozen=True)
class Pipeline:
    """The stages that the driver calls. By default they are plain functions, and the flow gives its tasks instead."""

    discover: Callable[[Sequence[str], Sequence[str]], Listing] = committer.discover
    plan: Callable[[Listing, LoadState], list[RunFolder]] = committer.plan
    workers: Callable[[], AbstractContextManager[tuple[Runner, int]]] = local_workers
    """Opens the runner that takes batches from extract to load, and gives it with its number of workers."""
    commit: Callable[[LoadState], Report] = committer.commit
    sql_checks: Callable[[Writer, LoadState], list[str]] = committer.sql_checks
    export: Callable[[Report, str, Callable[[str], None]], object] = committer.export
    is_provisional: bool = False
    """Whether the load may make provisional commits, which skip the catalog. `serve` uses them for frequent loads."""


_PLAIN, _SILENT = Pipeline(), Observer()


def ingest(
    paths: AnyPath | Iterable[AnyPath],
    warehouse: AnyPath | None = None,
    *,
    exclude: str | Iterable[str] = (),
    workers: int | None = None,
    strict: bool = False,
    export: AnyPath | Iterable[AnyPath] = (),
    notify: str | Iterable[str] = (),
    fail_on: str | None = None,
    heartbeat: str | None = None,
) -> Report:
    """Load the training logs in folders, files or URLs into a warehouse, and report what changed.

    A file that cannot be read is quarantined and stops nothing. `Report.errors` lists what was asked for and not
    done: a folder that could not be listed, a named file that did not load, a failed export,
    with `strict` any file that is quarantined or has rejected rows and any folder that is now empty,
    and with `fail_on` any finding of that severity or worse.
    `notify` has apprise URLs, which are told of new errors and of runs that fail or stall.
    `heartbeat` is a URL that is called if the load succeeds.
    """
    request = Request(
        as_list(paths),
        warehouse,
        as_list(exclude),
        workers,
        strict,
        as_list(export),
        as_list(notify or ()),
        fail_on,
        heartbeat,
    )
    return run_pipeline(request)


def run_pipeline(
    request: Request,
    pipeline: Pipeline = _PLAIN,
    reporter: LoadReporter | None = None,
    observer: Observer = _SILENT,
    early: EarlyListing | None = None,
) -> Report:
    """Load the logs, run the requested exports, and report the outcome through the status, alerts and heartbeat.

    `early` is a listing of the paths that was already started in the background, if any.
    """
    reporter = reporter or LoadReporter(request, prefect_api_is_set())
    with reporter.failures(observer.notice):
        report = run_load(request, pipeline, observer, early)
        for destination in request.export:
            try:
                pipeline.export(report, destination, observer.notice)
            except RunlakeError as error:
                report.errors.append(str(error))  # The load stays committed.
    reporter.finish(report)
    return report


def run_load(
    request: Request,
    pipeline: Pipeline = _PLAIN,
    observer: Observer = _SILENT,
    early: EarlyListing | None = None,
    only_known: bool = False,
) -> Report:
    """Bring the warehouse up to date with the logs. If another writer commits first, start again.

    With `only_known`, skip the files that no earlier load has seen, since that load may have excluded them. `early` is
    a listing of the paths that was already started in the background, if any.
    """
    started, workers = time.perf_counter(), request.workers
    require_paths(request.paths)
    if workers is not None and workers < 1:
        raise UsageError(f"workers is {workers}. Give 1 or more, or leave it out to use every core.")
    root = resolve(request.warehouse)
    # Workers get the settings, and have no use for the secrets in them.
    settings = replace(read_settings(root), notify=NotifySettings())

    def load(writer: Writer) -> tuple[Report, Listing, LoadState]:
        nonlocal settings, early
        state = LoadState(writer, settings)
        known_files = state.files  # Read now, while the listing is still under way.
        # If the listing is slow, also read the stored runs and import what a change would need.
        meanwhile = import_for_workers, import_for_the_commit, lambda: state.rows
        listed = early and early.result(
            writer.snapshot.manifest.committed_at if writer.snapshot.number else 0, meanwhile
        )
        early = None  # A load that lost a race lists again.
        listing = listed or pipeline.discover(request.paths, request.exclude)
        leave_out_purged(listing, writer.snapshot, known_files)
        for path in listing.files.keys() - known_files.keys() if only_known else ():
            del listing.files[path]
        roots = dict.fromkeys([*(scope.root for scope in listing.scopes.values()), *listing.named])
        state.paths = list(roots)
        state.settings = settings = rooted(settings, writer, roots)
        folders = pipeline.plan(listing, state)
        retries = Retries(runner, state.new_batch)
        done, committed = 0, time.monotonic()
        # After losing a race, commit more often, or a long load would never finish beside a busy writer.
        commit_every_s = COMMIT_EVERY_S / 4 ** min(writer.races_lost, 2)
        for group in _in_order(folders, state):
            total = max(len(folders), done + len(group))
            observer.progress(done, total)
            for outcome in retries.process(group, workers or capacity):
                state.apply(outcome)
                observer.progress(done := done + outcome.folders, total)
                if time.monotonic() - committed > commit_every_s:
                    pipeline.commit(state)
                    committed = time.monotonic()
        report = pipeline.commit(state)
        if root.scripts(USER_CHECKS) or writer.snapshot.files(SQL_FINDINGS):
            report.warnings += pipeline.sql_checks(writer, state)
        if writer.snapshot is not state.snapshot:
            report.findings = new_findings(
                state.snapshot, writer.snapshot, state.started_at, lambda: state.rows.published
            )
        return report, listing, state

    with pipeline.workers() as (runner, capacity):
        report, listing, state = open_writer(root, settings, observer.notice, pipeline.is_provisional).run(load)
    report.warnings += [*plugin_warnings(settings), *broken_views(root)]
    report.warnings += _unmatched_block_warnings(settings, state.files)
    if state.snapshot.manifest.had_settings and SETTINGS not in root.entries():
        report.warnings.append(
            f"{root.path(SETTINGS)} has vanished, so its settings no longer apply. Restore it and load again. "
            "If you removed it on purpose, put an empty file in its place."
        )
    _add_problems(report, listing, state.files, request.strict)
    report.seconds = time.perf_counter() - started
    return report


def forget(
    runs: Sequence[str],
    warehouse: AnyPath | None,
    notice: Callable[[str], None],
    *,
    purge: bool = False,
    confirm: Callable[[Selection], None] = lambda selection: None,
) -> list[str]:
    """Remove the runs that match these names, ids or globs in one commit, and return their names.

    `confirm` is called with the matches before the lock is taken, and can raise to cancel. `purge` also erases the
    runs' rows from the warehouse's files at once.
    """
    root = resolve(warehouse)
    selection = select_runs(read_snapshot(root), runs, with_forgotten=purge)
    settings, run_ids = read_settings(root), [run["run_id"] for run in selection.runs]

    def remove(writer: Writer) -> None:
        forget = partial(forget_runs, writer, rooted(settings, writer), run_ids)
        if purge:
            _purge(writer, run_ids, forget, notice)
        else:
            forget()

    confirm(selection)
    open_writer(root, settings, notice).run(remove)
    return [run["run"] for run in selection.runs]


def _purge(writer: Writer, run_ids: Sequence[str], forget: Callable[[], None], notice: Callable[[str], None]) -> None:
    from runlake.pipelines.alerts.purge import purge_alerts
    from runlake.pipelines.load import purge
    from runlake.pipelines.load.traces import find_traces

    purge.require_nothing_set_aside(writer.root)
    traces = find_traces(writer.snapshot, run_ids)
    # Purge the alerts before the commit, since after a kill the runs could no longer be identified. Purge them again
    # afterwards, in case a load has just added some.
    purge_alerts(writer.root, traces)
    purge.purge(writer, traces, forget)
    purge_alerts(writer.root, traces)
    for path in purge.returning_files(traces):
        notice(f"{path} holds other runs too. Delete the purged ones from it, or they come back when it changes.")


def _in_order(folders: list[RunFolder], state: LoadState) -> Iterator[list[RunFolder]]:
    """Yield the folders in groups to load in turn: known folders, new folders, then stored runs to check again.

    The caller must finish each group before it asks for the next, since the last group depends on the others.
    """
    # Known folders go first, so that a moved run is known to have left its folder when it turns up in a new one.
    yield from filter(
        None, ([each for each in folders if each.segments], [each for each in folders if not each.segments])
    )
    if stale := state.runs_to_check():
        yield stale


def _unmatched_block_warnings(settings: Settings, files: Iterable[str]) -> Iterator[str]:
    for block in settings.files:
        if not any(map(glob_matcher(block.globs), files)):
            yield f"runlake.toml: the block for {', '.join(block.globs)} has no effect, as no known file matches it."


def _add_problems(report: Report, listing: Listing, files: dict[str, FileRow], strict: bool) -> None:
    for path in sorted(listing.files.keys() & files.keys()):
        file = files[path]
        if file.status == "quarantined":
            report.problems.append(FileProblem(path, "quarantined", str(file.reason)))
        elif file.rejected:
            reason = f"{file.rejected:,} of its rows or cells were set aside. The `rejects` table has them."
            report.problems.append(FileProblem(path, file.status, reason))
    for path, reason in listing.unlisted.items():
        report.errors.append(f"{path}: it could not be listed ({reason}). What was loaded from it before is kept.")
    for path in listing.named:
        if path not in files or files[path].status != "loaded":
            report.errors.append(f"{path} was not loaded: {(path in files and files[path].reason) or 'it is gone.'}")
    if strict and report.problems:
        report.errors.append(f"Strict: {len(report.problems):,} of the files are quarantined or have rejected rows.")
    for root in sorted({scope.root for scope in listing.scopes.values()} - listing.unlisted.keys()):
        # A log belongs to every ingested folder above it, and to the one from which a link leads to it.
        logs = (path for path in listing.files if path in files and files[path].status != "skipped")
        has_logs = any(is_within(path, root) or _root_of(path, listing) == root for path in logs)
        known_logs = (path for path, file in files.items() if file.status in ("loaded", "missing"))
        if not has_logs and any(is_within(path, root) for path in known_logs):
            report.empty_paths.append(root)
            (report.errors if strict else report.warnings).append(empty_path_warning(root))


def _root_of(path: str, listing: Listing) -> str | None:
    scope = listing.scope_of(path)
    return scope.root if scope else None
