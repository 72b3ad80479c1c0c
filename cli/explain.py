"""`runlake explain`: what a load would take from a file, what it would leave, and why."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Sequence
from itertools import groupby
from typing import TYPE_CHECKING, Annotated

import typer

from runlake.cli import options
from runlake.cli.explain_run import explain_pair, explain_run
from runlake.cli.terminal import counted, say
from runlake.escapes import one_line

if TYPE_CHECKING:
    from runlake.pipelines.extract.file import File
    from runlake.pipelines.model.templates import ColumnReport, TemplateReport
    from runlake.pipelines.model.training import Training
    from runlake.pipelines.settings import Settings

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
        str | None, typer.Argument(metavar="[OTHER]", help="A second run: say why they are apart.")
    ] = None,
) -> None:
    """Show how a file is read, why logs are one run, or why two runs are not. It changes nothing."""
    from runlake.pipelines.discover.walk import discover, require_paths
    from runlake.pipelines.extract.file import File
    from runlake.pipelines.extract.registry import FORMATS
    from runlake.pipelines.settings import read_settings
    from runlake.urls import without_secrets
    from runlake.warehouse.storage.location import resolve

    if other is not None:
        explain_pair(path, other, warehouse)
        return
    # A run's name is often its folder's path too. Then both are explained.
    if explain_run(path, warehouse) and not os.path.exists(path):
        return
    require_paths([path])
    settings = read_settings(resolve(warehouse))
    listing = discover([path], FORMATS)
    for unlisted, reason in listing.unlisted.items():
        _say(f"{unlisted}: it could not be listed ({reason}).")
    if not listing.files and not listing.unlisted:
        _say(f"{without_secrets(path)} has no file that may be a log.")
    files = (File(listed, settings.for_file(listed.path)) for listed in listing.files.values())
    for _, together in groupby(sorted(files, key=lambda file: (file.folder, file.name)), lambda file: file.folder):
        for file, trainings in _read(list(together), settings).items():
            names = (scope.below_root(file.path) for scope in listing.scopes.values())
            _summarize(file, trainings, next(names, without_secrets(path)))
            if listing.named:
                _detail(file, trainings)


def _read(files: list[File], settings: Settings) -> dict[File, list[Training]]:
    from runlake.pipelines.discover.sources import prefetching
    from runlake.pipelines.extract.read import read_files
    from runlake.pipelines.link.linker import trainings_in_logs
    from runlake.pipelines.normalize.folder import normalize_logs

    with prefetching(file.listed for file in files):
        segments, sidecars = normalize_logs(read_files(files), settings)
    trainings: dict[File, list[Training]] = {file: [] for file in files}
    by_path = {file.path: file for file in files}
    for run in trainings_in_logs(segments, settings):
        for path in {path for segment in run.segments for path in segment.row.files}:
            trainings[by_path[path]].append(run.training)
    for sidecar in sidecars:
        sidecar.file.status, trainings[sidecar.file] = "loaded", sidecar.results or []
        sidecar.file.reason = f"{counted(len(sidecar.params), 'param')} for a run beside it."
    return trainings


def _summarize(file: File, trainings: list[Training], name: str) -> None:
    points = sum(len(curve) for training in trainings for curve in training.curves.values())
    if file.status == "loaded" and file.format:
        gives = file.reason or f"{counted(len(trainings), 'training')}, {counted(points, 'point')}."
        _say(f"{name}: {file.format.name}, {gives}" + (f" {counted(file.rejected, 'fault')}." if file.rejected else ""))
    else:
        _say(f"{name}: {file.status}, {file.reason}")


def _detail(file: File, trainings: list[Training]) -> None:
    names: dict[str, list[str]] = {}
    points: Counter[tuple[str, str]] = Counter()
    for training in trainings:
        for name, curve in training.curves.items():
            points[curve.origins[0].key, f"{name.split}/{name.metric}"] += len(curve)
    for key, metric in points:
        names.setdefault(key, []).append(metric)
    _section("Trainings", [_span(training) for training in trainings if training.curves])
    templates = _templates(file)
    for cell, reports in groupby(templates, lambda report: report.cell):
        _show_templates("Lines" if cell is None else f"Output from cell {cell}", list(reports), names)
    if not any(report.read for report in templates):
        _section(
            "Columns", [f"{key} -> {metric}, {counted(count, 'point')}" for (key, metric), count in points.items()]
        )
    _section("Params", list(dict.fromkeys(key for training in trainings for key in training.params)))
    _section("Repairs", file.repairs)
    shown = {reason for report in templates for reason, _ in report.left_out}
    rejects: Counter[str] = Counter()
    for reject in file.rejects:
        if reject.reason not in shown:
            rejects[f"{reject.key}: {reject.reason}" if reject.key else reject.reason] += reject.times
    _section("Left", [f"{what} ({count:,})" for what, count in rejects.items()])
    _suggest(file, templates)


def _span(training: Training) -> str:
    first = min(curve.step[0] for curve in training.curves.values())
    last = max(curve.step[-1] for curve in training.curves.values())
    replaced = sum(map(len, training.replaced.values()))
    span = f"{training.step_unit}s {first} to {last}, {counted(len(training.curves), 'metric')}"
    return (
        (f"{training.group}: " if training.group else "") + span + (f", {replaced:,} replaced points" * bool(replaced))
    )


def _templates(file: File) -> Sequence[TemplateReport]:
    """Return the file's templates of line. A text that a load passes over at a glance is read here all the same."""
    from runlake.pipelines.extract.envelope import printed_blocks
    from runlake.pipelines.extract.file import File
    from runlake.pipelines.extract.formats.console.reader import may_be_printed
    from runlake.pipelines.extract.formats.console.trainings import read_text
    from runlake.pipelines.extract.read import recording_failure

    format, again = file.format.name if file.format else "", File(file.listed, file.settings)
    if file.status == "loaded":
        return file.templates if format in ("console", "notebook", "wandb") else ()
    with recording_failure([again]):
        if not file.templates and format != "notebook" and may_be_printed(again):
            return read_text(again, printed_blocks(again)).templates
    return file.templates


def _show_templates(title: str, reports: list[TemplateReport], names: dict[str, list[str]]) -> None:
    say(f"\n{title}")
    commonest = sorted(reports, key=lambda report: -report.lines)
    for report in sorted(commonest[:_MOST_SHOWN], key=lambda report: report.line):
        _say(f"  {counted(report.lines, 'line')} like line {report.line}: {report.examples[0][:_LONGEST_LINE]}")
        axes = " and ".join(each.key for each in report.columns if each.use == "axis" and each.behaviour != "constant")
        if report.read and names:
            _say(f"    {report.read:,} read, {_PLACES[report.step_from].format(axes or 'counter')}")
            for column in report.columns:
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


def _suggest(file: File, templates: Sequence[TemplateReport]) -> None:
    candidates = [each for each in templates if each.pattern and (each.read or file.status != "loaded")]
    if candidates:
        pattern = max(candidates, key=lambda each: (each.is_unread or bool(each.read), each.lines)).pattern
        say("\nTo name the numbers yourself, adapt this for runlake.toml in the warehouse:")
        glob = "".join(letter if letter.isalnum() or letter in "._- " else "?" for letter in file.name)
        for line in ("[[files]]", f'glob = "{glob}"', f"pattern = '{pattern}'"):
            _say(f"  {line}")


def _section(title: str, lines: list[str]) -> None:
    if lines:
        say(f"\n{title}")
    for line in lines[:_MOST_SHOWN]:
        _say(f"  {line}")
    if len(lines) > _MOST_SHOWN:
        say(f"  ... and {len(lines) - _MOST_SHOWN:,} more")


def _say(line: str) -> None:
    """Text from a log cannot start a line of its own."""
    say(one_line(line.replace("\t", " ")))
