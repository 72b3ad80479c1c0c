"""A load's report as the Markdown that Prefect's UI shows.

A table artifact would need the same escaping, since the UI renders its cells as Markdown too.
"""

import re
from collections.abc import Sequence

from runlake.common.escapes import one_line
from runlake.pipelines.model.report import Report

_ROWS_SHOWN = 100
_CELL_CHARACTERS = 500
_PUNCTUATION = re.compile(r"[!-/:-@\[-`{-~]")


def summary(report: Report) -> str:
    return (
        f"Runs: {report.runs_added:,} added, {report.runs_updated:,} updated, {report.total_runs:,} in all. "
        f"Points: {report.points_added:+,}, {report.total_points:,} in all. "
        f"Files: {report.files_loaded:,} loaded, {report.files_skipped:,} skipped, "
        f"{report.files_quarantined:,} quarantined, {report.files_missing:,} missing."
    )


def as_markdown(report: Report) -> str:
    runs = [(run.run, run.change, run.status, run.last_step, run.points, run.final_loss) for run in report.runs]
    findings = [(each.run, each.severity, each.kind, each.step, each.message) for each in report.findings]
    problems = [(problem.path, problem.status, problem.reason) for problem in report.problems]
    sections = [
        f"## Load into {_cell(report.warehouse)}",
        summary(report),
        _list("Errors", report.errors),
        _list("Warnings", report.warnings),
        _table("New findings", ["run", "severity", "kind", "step", "message"], findings),
        _table(
            "New doubts", ["kind", "path", "message"], [(each.kind, each.path, each.message) for each in report.doubts]
        ),
        _table("Runs", ["run", "change", "status", "last step", "points", "final loss"], runs),
        _table("Files with problems", ["path", "status", "reason"], problems),
    ]
    return "\n\n".join(filter(None, sections)) + "\n"


def _list(title: str, items: Sequence[str]) -> str:
    return _section(title, [f"- {_cell(item)}" for item in items[:_ROWS_SHOWN]], len(items))


def _table(title: str, names: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    lines = [names, ["---"] * len(names), *([_cell(value) for value in row] for row in rows[:_ROWS_SHOWN])]
    return _section(title, [f"| {' | '.join(line)} |" for line in lines], len(rows))


def _section(title: str, lines: Sequence[str], count: int) -> str:
    more = ["", f"and {count - _ROWS_SHOWN:,} more"] if count > _ROWS_SHOWN else []
    return "\n".join([f"### {title}", "", *lines, *more]) if count else ""


def _cell(value: object) -> str:
    """Format a value for a table cell or a list item, with text shortened and escaped."""
    if isinstance(value, str):
        # Names come from logs. Escaped, no punctuation can start a link, an image, a tag or a new cell.
        shown = one_line(value[:_CELL_CHARACTERS]) + "…" * (len(value) > _CELL_CHARACTERS)
        return _PUNCTUATION.sub(r"\\\g<0>", shown)
    return "" if value is None else f"{value:,}" if isinstance(value, int) else f"{value:.6g}"
