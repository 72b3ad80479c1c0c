"""One load from start to end: discover, plan, hand out batches and commit."""

import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from msgspec.structs import replace

from runlake.errors import RunlakeError, UsageError
from runlake.pipelines.alerts.watch import Watch, prefect_api_is_set
from runlake.pipelines.discover import plan
from runlake.pipelines.discover.batches import RunFolder
from runlake.pipelines.discover.listing import Listing
from runlake.pipelines.discover.walk import discover, require_paths
from runlake.pipelines.extract.registry import FORMATS
from runlake.pipelines.load.changing import open_writer, rooted
from runlake.pipelines.load.findings import new_findings
from runlake.pipelines.load.forget import Selection, forget_runs, select_runs
from runlake.pipelines.load.purged_files import leave_out_purged
from runlake.pipelines.load.state import LoadState
from runlake.pipelines.model.layout import is_within
from runlake.pipelines.model.report import FileProblem, Report
from runlake.pipelines.model.rows import FileRow
from runlake.pipelines.runners.early_listing import EarlyListing
from runlake.pipelines.runners.local import cores, import_for_the_commit, import_for_workers, run_locally
from runlake.pipelines.runners.plugins import plugin_warnings
from runlake.pipelines.runners.retries import Retries, Runner, RunStage
from runlake.pipelines.settings import NotifySettings, Settings, glob_matcher, read_settings
from runlake.schemas.stored import SQL_FINDINGS
from runlake.warehouse.catalog import broken_views
from runlake.warehouse.storage.location import USER_CHECKS, resolve
from runlake.warehouse.storage.manifest import read_snapshot
from runlake.warehouse.writer import Writer

COMMIT_EVERY_S = 60.0

AnyPath = str | os.PathLike[str]


@dataclass(frozen=True)
class Observer:
    notice: Callable[[str], None] = lambda message: None
    """Told at once of what should not wait for the report, such as a lock that another writer holds."""
    progress: Callable[[int, int], None] = lambda done, total: None
    """Told how many of the changed run folders are done."""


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
) -> Report:
    """Load the training logs in folders, files or URLs into a warehouse, and report what changed.

    A file that cannot be read is quarantined and stops nothing. `Report.errors` lists what was asked for and not
    done: a folder that could not be listed, a named file that did not load, a failed export,
    with `strict` any file that is quarantined or has rejected rows, and with `fail_on` any finding that grave.
    `notify` has apprise URLs, which are told of new errors and of runs that fail or stall.
    """
    given = as_list(paths)
    watch = Watch(given, warehouse, as_list(notify or ()), fail_on, prefect_api_is_set())
    with watch.failures():
        report = run_load(given, warehouse, exclude=exclude, workers=workers, strict=strict)
        export_all(report, as_list(export))
    watch.finish(report)
    return report


def as_list(given: AnyPath | Iterable[AnyPath]) -> list[str]:
    return [os.fspath(given)] if isinstance(given, str | os.PathLike) else [os.fspath(each) for each in given]


def run_load(
    paths: AnyPath | Iterable[AnyPath],
    warehouse: AnyPath | None = None,
    *,
    exclude: str | Iterable[str] = (),
    workers: int | None = None,
    strict: bool = False,
    runner: Runner = run_locally,
    run_stage: RunStage = lambda name, action: action(),
    observer: Observer | None = None,
    early: EarlyListing | None = None,
    only_known: bool = False,
) -> Report:
    """With `only_known`, files that no earlier load has seen stay out, since those may have been excluded."""
    started, observer = time.perf_counter(), observer or Observer()
    given = as_list(paths)
    require_paths(given)
    if workers is not None and workers < 1:
        raise UsageError(f"workers is {workers}. Give 1 or more, or leave it out to use every core.")
    root = resolve(warehouse)
    # Workers get the settings, and have no use for the secrets in them.
    settings = replace(read_settings(root), notify=NotifySettings())

    def load(writer: Writer) -> tuple[Report, Listing, LoadState]:
        nonlocal settings, early
        state = LoadState(writer, settings)
        # A long listing leaves time for what a change would need.
        meanwhile = (lambda: state.files, import_for_workers, import_for_the_commit, lambda: state.rows)
        listed = early and early.result(
            writer.snapshot.manifest.committed_at if writer.snapshot.number else 0, meanwhile
        )
        early = None  # A load that lost a race lists again.
        listing = listed or run_stage("discover", lambda: discover(given, FORMATS, as_list(exclude)))
        leave_out_purged(listing, writer.snapshot, state.files)
        for path in listing.files.keys() - state.files.keys() if only_known else ():
            del listing.files[path]
        roots = dict.fromkeys([*(scope.root for scope in listing.scopes.values()), *listing.named])
        state.paths = list(roots)
        state.settings = settings = rooted(settings, writer, roots)
        folders = run_stage(
            "plan", lambda: plan.changed_folders(listing, settings, state.files, lambda: state.rows.before.values())
        )
        for folder in folders:
            folder.composed = state.rows.composed_before(folder.segments)
        retries = Retries(runner, state.new_batch)
        done, committed = 0, time.monotonic()
        # Beside a writer that commits often, a long load only gets on in short steps.
        commit_every_s = COMMIT_EVERY_S / 4 ** min(writer.races_lost, 2)
        for group in _in_order(folders, state):
            total = max(len(folders), done + len(group))
            observer.progress(done, total)
            for outcome in retries.process(group, workers or cores()):
                state.apply(outcome)
                observer.progress(done := done + outcome.folders, total)
                if time.monotonic() - committed > commit_every_s:
                    run_stage("commit", state.commit)
                    committed = time.monotonic()
        run_stage("commit", state.commit)
        report = state.report()
        if root.scripts(USER_CHECKS) or writer.snapshot.files(SQL_FINDINGS):
            from runlake.pipelines.load.sql_checks import run_sql_checks

            timeout_s = settings.checks.timeout_s
            report.warnings += run_stage("sql-checks", lambda: run_sql_checks(writer, timeout_s, state.started_at))
        if writer.snapshot is not state.snapshot:
            report.findings = new_findings(
                state.snapshot, writer.snapshot, state.started_at, lambda: state.rows.published
            )
        return report, listing, state

    report, listing, state = open_writer(root, settings, observer.notice).run(load)
    report.warnings += [*plugin_warnings(settings), *broken_views(root)]
    report.warnings += _idle_blocks(settings, state.files)
    _add_problems(report, listing, state.files, strict)
    report.seconds = time.perf_counter() - started
    return report


def export_all(
    report: Report, destinations: Iterable[AnyPath], notice: Callable[[str], None] = Observer.notice
) -> None:
    """Export after a load. A failure is noted in the report, and the load stays committed."""
    for destination in destinations:
        from runlake.warehouse.export import export

        try:
            export(report.warehouse, os.fspath(destination), notify=notice)
        except RunlakeError as error:
            report.errors.append(str(error))


def forget(
    runs: Sequence[str],
    warehouse: AnyPath | None,
    notice: Callable[[str], None],
    *,
    purge: bool = False,
    confirm: Callable[[Selection], None] = lambda selection: None,
) -> list[str]:
    """Remove the runs that these names, ids or globs find, all or none, and return their names.

    `confirm` is called before the lock is taken, and raises to leave everything as it is.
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
    # First, since a kill after the commit leaves no way to name the runs. Then again, for a load that just ended.
    purge_alerts(writer.root, traces)
    purge.purge(writer, traces, forget)
    purge_alerts(writer.root, traces)
    for path in purge.returning_files(traces):
        notice(f"{path} holds other runs too. Delete the purged ones from it, or they come back when it changes.")


def _in_order(folders: list[RunFolder], state: LoadState) -> Iterator[list[RunFolder]]:
    """Groups of folders. Each is loaded before the next is asked for."""
    # Known folders go first, so that a moved run is known to have left its folder when it turns up in a new one.
    yield from filter(
        None, ([each for each in folders if each.segments], [each for each in folders if not each.segments])
    )
    if stale := state.runs_to_check():
        yield stale


def _idle_blocks(settings: Settings, files: Iterable[str]) -> Iterator[str]:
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
    for root in {scope.root for scope in listing.scopes.values()} - listing.unlisted.keys():
        is_empty = not any(scope and scope.root == root for scope in map(listing.scope_of, listing.files))
        if is_empty and any(is_within(path, root) for path in files):
            report.warnings.append(f"{root} held logs and is now empty. Is its storage mounted? Its runs are kept.")
