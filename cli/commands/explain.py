"""`runlake explain`: what a load would take from a file, what it would leave, and why."""

from __future__ import annotations

import os
from dataclasses import asdict
from itertools import groupby
from typing import TYPE_CHECKING, Annotated

import typer

from runlake.cli import options
from runlake.cli.commands.explain_run import explain_pair, explain_run
from runlake.cli.output.terminal import counted, print_json, say
from runlake.common.escapes import one_line

if TYPE_CHECKING:
    from runlake.pipelines.explain.results import FileReading, TrainingReading
    from runlake.pipelines.model.templates import ColumnReport, TemplateReport

_MOST_SHOWN = 40
_LONGEST_LINE = 200
_PLACES = {
    "own counter": "by its own {}",
    "unnamed counter": "by a number that counts up",
    "nearest counter": "at the nearest counter",
    "line order": "in order",
}


def explain(
    path: Annotated[str, typer.Argument(metavar="PATH|RUN", help="A file, a folder or a URL, or a run's name or id.")],
    warehouse: options.Warehouse = None,
    other: Annotated[
        str | None, typer.Argument(metavar="[OTHER]", help="A second run, to see why the two are not one.")
    ] = None,
    trial: Annotated[
        list[str] | None,
        typer.Option(
            "--try", metavar="TOML", help="Read PATH with this setting too, as 'every = 10'. Can be repeated."
        ),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print how PATH is read as JSON.")] = False,
) -> None:
    """Show how a file is read, why logs are one run, or why two runs are not. It changes nothing."""
    if other is not None:
        explain_pair(path, other, warehouse)
        return
    # A run's name is often its folder's path too. Then both are explained.
    if not (trial or as_json) and explain_run(path, warehouse) and not os.path.exists(path):
        return
    from runlake.common.urls import without_secrets
    from runlake.pipelines.explain.reading import explain as explain_path

    found = explain_path(path, warehouse, settings="\n".join(trial or ()))
    if as_json:
        described = asdict(found)
        for file, reading in zip(described["files"], found.files, strict=True):
            file["templates"] = [
                each._asdict() | {"columns": [column._asdict() for column in each.columns]}
                for each in reading.templates
            ]
        print_json(described)
        return
    for unlisted, reason in found.unlisted.items():
        _say(f"{unlisted}: it could not be listed ({reason}).")
    if not found.files and not found.unlisted:
        _say(f"{without_secrets(path)} has no file that may be a log.")
    for reading in found.files:
        _summarize(reading)
        if not found.is_folder:
            _detail(reading)


def _summarize(file: FileReading) -> None:
    if file.status == "loaded" and file.format:
        gives = file.reason or f"{counted(len(file.trainings), 'training')}, {counted(file.points, 'point')}."
        said = f"{file.format}, {gives}" + (f" {counted(file.faults, 'fault')}." if file.faults else "")
    else:
        said = f"{file.status}, {file.reason}"
    doubts = f" In doubt: {', '.join(doubt.kind for doubt in file.doubts)}." if file.doubts else ""
    _say(f"{file.name}: {said}{doubts}")
    for unused in file.unused_settings:
        _say(f"  Warning: {unused}.")


def _detail(file: FileReading) -> None:
    names: dict[str, list[str]] = {}
    for each in file.metrics:
        names.setdefault(each.key, []).append(f"{each.split}/{each.metric}")
    _section("Trainings", list(map(_span, file.trainings)))
    for cell, reports in groupby(file.templates, lambda report: report.cell):
        _show_templates("Lines" if cell is None else f"Output from cell {cell}", list(reports), names)
    if not any(report.read for report in file.templates):
        columns = (
            f"{each.key} -> {each.split}/{each.metric}, {counted(each.points, 'point')}" for each in file.metrics
        )
        _section("Columns", list(columns))
    _section("Params", [f"{key} = {value}"[:_LONGEST_LINE] for key, value in file.params.items()])
    _section("Repairs", file.repairs)
    shown = {reason for report in file.templates for reason, _ in report.left_out}
    _section("Left", [f"{what} ({count:,})" for what, count in file.left if what not in shown])
    for doubt in file.doubts:
        fix = ["For the other reading:", *(f"  {line}" for line in doubt.fix.splitlines())] if doubt.fix else []
        _section(f"Doubt: {doubt.kind}", [doubt.message, *fix])
    if file.settings:
        say("\nSettings to edit. Test them with --try, then add them to runlake.toml in the warehouse:")
    for line in file.settings.splitlines():
        _say(f"  {line}")


def _span(training: TrainingReading) -> str:
    label = f"{training.label}: " if training.label else ""
    replaced = f", {training.replaced_points:,} replaced points" if training.replaced_points else ""
    steps = f"{training.step_unit}s {training.first_step} to {training.last_step}"
    return f"{label}{steps}, {counted(training.metrics, 'metric')}{replaced}"


def _show_templates(title: str, reports: list[TemplateReport], names: dict[str, list[str]]) -> None:
    say(f"\n{title}")
    commonest = sorted(reports, key=lambda report: -report.lines)
    for report in sorted(commonest[:_MOST_SHOWN], key=lambda report: report.line):
        _say(f"  {counted(report.lines, 'line')} like line {report.line}: {report.examples[0][:_LONGEST_LINE]}")
        axes = " and ".join(each.key for each in report.columns if each.use == "axis" and each.behaviour != "constant")
        if report.read and names:
            _say(f"    {report.read:,} read, {_PLACES[report.step_from].format(axes or 'counter')}")
            for column in dict.fromkeys(report.columns):
                _show_column(column, report, names)
        elif report.read:
            say("    no run comes of it")
        elif not report.left_out:
            _say(f"    gives the {axes or 'counter'} of the lines near it")
        for reason, count in report.left_out:
            _say(f"    {count:,} left: {reason}")
    if len(commonest) > _MOST_SHOWN:
        say(f"  ... and {len(commonest) - _MOST_SHOWN:,} rarer shapes")


def _show_column(column: ColumnReport, report: TemplateReport, names: dict[str, list[str]]) -> None:
    if column.use == "metric":
        guess = ", split guessed" if column.key in report.guessed_split else ""
        _say(f"      {column.key} -> {' or '.join(names.get(column.key, ['no metric']))}{guess}")
    elif column.use == "unused" and column.behaviour != "constant":
        _say(f"      {column.key or 'a number with no label'}: an unused {column.behaviour}")


def _section(title: str, lines: list[str]) -> None:
    if lines:
        say(f"\n{title}")
    for line in lines[:_MOST_SHOWN]:
        _say(f"  {line}")
    if len(lines) > _MOST_SHOWN:
        say(f"  ... and {len(lines) - _MOST_SHOWN:,} more")


def _say(line: str) -> None:
    """Print text from a log as one line, with its line breaks escaped."""
    say(one_line(line.replace("\t", " ")))
