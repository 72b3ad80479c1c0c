"""Count what a load changed, for its report."""

from collections.abc import Iterable, Mapping
from operator import attrgetter

from runlake.pipelines.model.report import NewDoubt, Report, RunChange
from runlake.pipelines.model.rows import FileRow, Row, RunRow
from runlake.schemas.stored import DOUBT_KINDS

# A change to any other column is not worth reporting.
_of_run = attrgetter("run", "path", "status", "superseded", "duplicate_of", "content", "error")
_of_file = attrgetter("status", "reason", "size", "digest", "rejected")


def count_runs(report: Report, before: Mapping[str, RunRow], after: Mapping[str, RunRow]) -> None:
    live = [run for run in after.values() if not run.forgotten]
    changed = [(run, earlier) for run in live if run != (earlier := before.get(run.run_id))]
    report.runs = [
        RunChange(
            run.run_id,
            run.run,
            "updated" if earlier and not earlier.forgotten else "added",
            run.format,
            run.status,
            run.last_step,
            run.points,
            run.final_loss,
        )
        for run, earlier in sorted(changed, key=lambda pair: pair[0].run)
        if earlier is None or earlier.forgotten or _of_run(earlier) != _of_run(run)
    ]
    report.runs_added = sum(run.change == "added" for run in report.runs)
    report.runs_updated = len(report.runs) - report.runs_added
    live_ids = {run.run_id for run in live}
    report.runs_removed = sum(not run.forgotten and run.run_id not in live_ids for run in before.values())
    report.total_runs, report.total_points = len(live), sum(run.points for run in live)
    report.points_added = report.total_points - sum(run.points for run in before.values() if not run.forgotten)


def count_files(report: Report, before: Mapping[str, FileRow | None], after: Mapping[str, FileRow]) -> None:
    """Add the changed files to the report's counts by status. `before` has only the files that this load read."""
    for path, earlier in before.items():
        file = after.get(path)
        if file and (earlier is None or _of_file(earlier) != _of_file(file)):
            count = f"files_{file.status}"
            setattr(report, count, getattr(report, count) + 1)
            report.rejected += file.rejected if file.status != "missing" else 0


def list_doubts(report: Report, new: Iterable[Row], runs: Mapping[str, RunRow]) -> None:
    for row in sorted(new, key=lambda row: (DOUBT_KINDS.index(row["kind"]), -row["count"], row["path"])):
        name = runs[row["run_id"]].run if row["run_id"] in runs else None
        report.doubts.append(NewDoubt(row["kind"], row["path"], row["run_id"], name, row["message"], row["fix"]))
