"""`runlake ingest`."""

from __future__ import annotations

import shlex
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from runlake.cli import options
from runlake.cli.output.terminal import counted, print_json, print_table, say, shown_status, warn
from runlake.common.escapes import one_line

if TYPE_CHECKING:
    from runlake.pipelines.model.report import Report

_RUNS_SHOWN = 20
_FINDINGS_SHOWN = 5
_DOUBTS_SHOWN = 3
_PROBLEMS_SHOWN = 10
_FIRST_QUERY = "select run, last_step, final_loss, best_eval_loss from runs order by final_loss"
_QUERY_WITHOUT_LOSS = "select run, split, metric, best_value from run_metrics where goal is not null order by 2, 3, 4"


def ingest(
    paths: options.Paths,
    warehouse: options.Warehouse = None,
    exclude: options.Exclude = None,
    workers: options.Workers = None,
    strict: options.Strict = False,
    as_json: options.Json = False,
    prefect: Annotated[bool, typer.Option("--prefect", help="Run the load as a Prefect flow.")] = False,
    dask: options.Dask = None,
    export: options.Export = None,
    notify: options.Notify = None,
    fail_on: options.FailOn = None,
    heartbeat: options.Heartbeat = None,
) -> None:
    """Load training logs, and print what changed.

    Each run is listed with its `status`, which is what its log says. `unknown` means that the log has no planned length
    and no end. `runlake runs` shows whether such a run is still running.
    """
    from runlake.pipelines.alerts.reporter import LoadReporter, prefect_api_is_set
    from runlake.pipelines.discover.walk import require_paths
    from runlake.pipelines.model.request import Request

    already_shown: list[str] = []

    def notice(message: str) -> None:
        already_shown.append(message)
        warn(message)

    request = Request(paths, warehouse, exclude or [], workers, strict, export or [], notify or [], fail_on, heartbeat)
    reporter = LoadReporter(request, prefect_api_is_set())
    if reporter.settings.prefect or prefect or dask:
        with reporter.failures(warn):
            require_paths(paths)  # Before Prefect's slow import.
        from runlake.pipelines.flows import ingest_once

        report = ingest_once(request, dask, warn)
    else:
        from runlake.pipelines.runners.early_listing import EarlyListing

        early = EarlyListing.start(paths, request.exclude)
        from runlake.pipelines.ingest import Observer, Pipeline, run_pipeline
        from runlake.pipelines.runners.local import local_workers

        # This process can fork cheaply, and then even a crash in native code costs only one file.
        pipeline = Pipeline(workers=partial(local_workers, always_in_workers=True))
        with _progress_bar() as progress:
            report = run_pipeline(request, pipeline, reporter, Observer(notice, progress), early)
    if as_json:
        print_json(asdict(report))
        _print_problems(report, already_shown)
    else:
        print_report(report, warehouse, already_shown)
    raise typer.Exit(0 if report.ok else 1)


def print_report(report: Report, warehouse: str | None, already_shown: Sequence[str] = ()) -> None:
    """Print what a load changed and its problems, without repeating the warnings in `already_shown`."""
    _print_changes(report)
    _print_findings(report)
    _print_hint(report, warehouse)
    _print_doubts(report, warehouse)
    _print_problems(report, already_shown)


@contextmanager
def _progress_bar() -> Iterator[Callable[[int, int], None]]:
    if not sys.stderr.isatty():
        yield lambda done, total: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

    columns = TextColumn("{task.description}"), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    # Refreshing on a timer takes a thread, and workers start fastest from a process that has none.
    with Progress(*columns, console=Console(stderr=True), auto_refresh=False, transient=True) as bar:
        task = bar.add_task("Looking for logs", total=None)
        bar.refresh()
        yield lambda done, total: bar.update(task, description="Run folders", completed=done, total=total, refresh=True)


def _print_changes(report: Report) -> None:
    holds = f"{report.warehouse} holds {counted(report.total_runs, 'run')} and {counted(report.total_points, 'point')}."
    if not report.changed:
        unchanged = "No log changed." if report.findings or report.doubts else "Nothing changed."
        say(f"{unchanged} {holds}" if report.total_runs else f"No new training logs were found. {holds}")
        return
    if report.runs:
        names = ["run", "change", "status", "last_step", "points", "final_loss"]
        shown = sorted(report.runs, key=lambda run: not run.points)[:_RUNS_SHOWN]
        rows = [asdict(run) | {"status": shown_status(run.status, run.points)} for run in shown]
        print_table(names, [[row[name] for name in names] for row in rows])
        if len(report.runs) > _RUNS_SHOWN:
            say(f"and {len(report.runs) - _RUNS_SHOWN:,} more")
        say()
    files = {status: getattr(report, f"files_{status}") for status in ("loaded", "skipped", "quarantined", "missing")}
    empty = sum(run.change == "added" and not run.points for run in report.runs)
    added = f"{counted(report.runs_added, 'run')} added" + (f" ({empty:,} empty)" if empty else "")
    removed = f"{report.runs_removed:,} joined to others or removed, " if report.runs_removed else ""
    say(
        f"{added}, {report.runs_updated:,} updated, {removed}"
        f"{report.points_added:+,} points in {report.seconds:.1f} s. "
        f"Files: {', '.join(f'{count:,} {status}' for status, count in files.items() if count) or 'none changed'}."
    )
    say(holds)


def _print_findings(report: Report) -> None:
    grave = [finding for finding in report.findings if finding.severity != "info"]
    if grave:
        say(f"\n{counted(len(grave), 'new finding')}:")
    for finding in grave[:_FINDINGS_SHOWN]:
        say(one_line(f"{finding.severity}: {finding.run}: {finding.kind}. {finding.message}"))
    if len(grave) > _FINDINGS_SHOWN:
        say(f"and {len(grave) - _FINDINGS_SHOWN:,} more in the `findings` table")


def _print_doubts(report: Report, warehouse: str | None) -> None:
    if not report.doubts:
        return
    say(f"\n{counted(len(report.doubts), 'new doubt')} about how the logs were read:")
    for doubt in report.doubts[:_DOUBTS_SHOWN]:
        say(one_line(f"{doubt.kind}: {doubt.path}: {doubt.message}"))
    say("To see all, and fix or accept them: runlake review" + (f" -w {shlex.quote(warehouse)}" if warehouse else ""))


def _print_hint(report: Report, warehouse: str | None) -> None:
    if report.changed and report.runs_added == report.total_runs:
        query = _FIRST_QUERY if report.total_runs else "select path, status, reason from files"
        if any(run.points and run.final_loss is None for run in report.runs):
            query = _QUERY_WITHOUT_LOSS
        say(f'\nTry: runlake sql "{query}"' + (f" -w {shlex.quote(warehouse)}" if warehouse else ""))


def _print_problems(report: Report, already_shown: Sequence[str]) -> None:
    sys.stdout.flush()
    for problem in report.problems[:_PROBLEMS_SHOWN]:
        warn(f"{'Quarantined ' if problem.status == 'quarantined' else ''}{problem.path}: {problem.reason}")
    if len(report.problems) > _PROBLEMS_SHOWN:
        warn(f"{counted(len(report.problems) - _PROBLEMS_SHOWN, 'more file')}: see the `files` and `rejects` tables.")
    for warning in report.warnings:
        if warning not in already_shown:
            warn(f"Warning: {warning}")
    for error in report.errors:
        warn(f"Error: {error}")
