"""Builds a log from the scanned lines of a text."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from runlake.pipelines.extract.file import File
from runlake.pipelines.extract.formats.console import (
    headings,
    nesting,
    placement,
    ranking,
    steps,
    trainer,
    turns,
    words,
)
from runlake.pipelines.extract.formats.console.account import account
from runlake.pipelines.extract.formats.console.meaning import COUNTERS, UNLABELLED
from runlake.pipelines.extract.formats.console.rows import LineTable, RowGroup
from runlake.pipelines.extract.formats.console.scan import Scan
from runlake.pipelines.extract.formats.console.writers import CATBOOST, TRAINER, WRITERS
from runlake.pipelines.extract.log import Log, Series
from runlake.pipelines.model.arrays import Floats, Ints, mask_of, take_rows
from runlake.pipelines.model.templates import TemplateReport
from runlake.pipelines.model.vocabulary import is_loss, role

_REJECTS_SHOWN = 20
_STRAY_LINES = 10
_UNUSED = "a number on a loaded line that was not taken for a metric; `runlake explain FILE` gives a pattern for it"


@dataclass
class Printed:
    """The result of reading a text: its log, the table of its lines, and a report on each template."""

    log: Log
    table: LineTable
    templates: list[TemplateReport]
    prefix: frozenset[str]
    """The fields of the logging prefix."""

    @property
    def is_counted(self) -> bool:
        return bool(self.table.has(*COUNTERS).any())

    @property
    def groups(self) -> list[RowGroup]:
        return self.table.where(lambda meaning: meaning.keys)

    def reject_unread(self) -> None:
        """Record a reject, not counted as a fault, for each shape of line that names a metric and was not read.

        A line that was read gets one for each measurement in it that was not.
        """
        named = (unread for unread in self.table.unread if unread.meaning.unread_reason or unread.meaning.scores)
        for index, unread in enumerate(sorted(named, key=lambda unread: unread.line)):
            if index < _REJECTS_SHOWN:
                raw = unread.source.example if unread.source.line == unread.line else None
                self.log.file.reject(unread.reason, line=unread.line, raw=raw, count=unread.times, fault=False)
            else:
                self.log.file.reject(unread.reason, count=unread.times, fault=False)
        shown = {unread.line for unread in self.table.unread}
        for each in [each for each in self.templates if each.is_unread and each.line not in shown][:_REJECTS_SHOWN]:
            if each.left_out == ((UNLABELLED, each.lines),) and each.lines > _STRAY_LINES:
                self.log.file.reject(UNLABELLED, line=each.line, raw=each.examples[0], count=each.lines, fault=False)
        read = (each for each in self.templates if each.read > _STRAY_LINES)
        unused = [(each, column) for each in read for column in each.columns if column.is_unused_measurement]
        for each, column in unused[:_REJECTS_SHOWN]:
            key, raw = column.key or None, each.examples[0]
            self.log.file.reject(_UNUSED, line=each.line, key=key, raw=raw, count=each.lines, fault=False)

    def launches(self) -> Ints:
        """Return the index of each launch's first entry: 0, and each entry at which the outermost counter goes back."""
        columns = {column.key: column for column in self.log.numbers}
        outer = next((columns[key] for key in ("round", "episode", "epoch", "step") if key in columns), None)
        return np.append(0, [] if outer is None else outer.rows[1:][np.diff(outer.values) < 0]).astype(np.int64)


def assemble(file: File, scan: Scan) -> Printed:
    table = LineTable.of(scan.by_meaning)
    table.has_given_split = bool(file.settings.split)
    # Arithmetic on a printed counter can overflow.
    with np.errstate(all="ignore"):
        # With `every`, the lines that match the user's patterns are numbered in order, and need no counter.
        counted = table.where(lambda meaning: meaning.form == "pattern" and meaning.keys and file.settings.every)
        table.groups = [group for group in table.groups if group not in counted]
        ranking.keep_one_rank(table)
        writer = _main_writer(table)
        if writer == TRAINER:
            trainer.drop_echoes(table)
        else:
            _interpret(table)
        table.groups += counted
        entries = np.flatnonzero(table.mask(table.where(lambda meaning: meaning.keys)))
        entries = entries if writer == TRAINER else placement.shared_entries(table, entries)
        log = _log(file, table, entries, WRITERS[writer].names if writer else {})
        if writer == TRAINER:
            trainer.add_steps(log, table, entries)
        else:
            # Going back to before the first step is what makes later stages begin a new training.
            log.purges = [(entry, 0) for entry in steps.restarts(table, entries)]
    return Printed(log, table, account(scan, table), scan.prefix)


def _main_writer(table: LineTable) -> str:
    """Return the name of the known writer with the most lines, or "" if there is none.

    If that writer's lines are a complete log, set the other lines with metrics aside.
    """
    lines: Counter[str] = Counter()
    for group in table.where(lambda meaning: meaning.writer and meaning.keys):
        lines[group.meaning.writer] += group.source.count
    writer = max(lines, key=lines.__getitem__, default="")
    others = table.where(
        lambda meaning: meaning.scores and not (meaning.writer or meaning.is_bar or meaning.remark == "incidental")
    )
    # A known writer cannot silence a training's lines that outnumber its own.
    most = max((len(group.rows) for group in others if group.meaning.counters or lines[writer] == 1), default=0)
    if writer and most > max(_STRAY_LINES, lines[writer]) and (lines[writer] == 1 or WRITERS[writer].alone):
        for group in table.where(lambda meaning: meaning.writer == writer):
            group.meaning = group.meaning._replace(writer="")
        return ""
    for group in table.where(lambda meaning: (meaning.keys or meaning.counters) and meaning.writer != writer):
        if writer and (WRITERS[writer].alone or group.meaning.writer == TRAINER):
            if group.meaning.is_bar:
                group.keep_keys(lambda key: False)
            else:
                table.set_aside(group, f"the file is the output of {writer}, and this line is not one of its entries")
    return writer


def _interpret(table: LineTable) -> None:
    """Give each value its final key and its counters, working on whole columns of the table."""
    ranking.filter_incidental_lines(table)
    headings.apply_headings(table)
    turns.separate_counted(table)
    ranking.keep_final_values(table)
    nesting.nest_counters(table)
    placement.place_uncounted(table)
    headings.name_evaluations(table)
    steps.count_steps(table)
    _name_scores(table)


def _name_scores(table: LineTable) -> None:
    """Rename CatBoost's unnamed metric from loss to score where it rises on the training set and stays at most 1."""
    for group in table.where(lambda meaning: meaning.writer == CATBOOST and "learn loss" in meaning.keys):
        learned, step = group.values[group.meaning.keys.index("learn loss")], table.axis("step")[group.rows]
        starts = np.flatnonzero(np.append(True, np.diff(step) <= 0))
        sizes = np.diff(starts, append=len(step))
        highest = group.values[list(map(is_loss, group.meaning.keys))].max(axis=0)
        rises = (learned[starts + sizes - 1] > learned[starts]) & (np.maximum.reduceat(highest, starts) <= 1)
        if rises.any():
            table.split_off(group, np.repeat(rises, sizes)).rename(lambda key: key.replace(" loss", " score"))


def _log(file: File, table: LineTable, entries: Ints, names: Mapping[str, str]) -> Log:
    log = Log(file, len(entries), lines=take_rows(table.lines, entries))
    number = np.cumsum(mask_of(entries, len(table))) - 1
    pieces: dict[tuple[str, str | None], list[tuple[Ints, Floats]]] = {}
    for group in table.where(lambda meaning: meaning.keys):
        rows = number[group.rows]
        placeholders = WRITERS[group.meaning.writer].placeholders if group.meaning.writer else {}
        for key, values in zip(group.meaning.keys, group.values, strict=True):
            real = values != placeholders[key] if key in placeholders else None
            piece = (rows, values) if real is None else (rows[real], values[real])
            if names.get(key) != "" and len(piece[0]):
                pieces.setdefault((key, group.split), []).append(piece)
    log.numbers = _counter_columns(file, table, entries, names)
    counted = {column.key for column in log.numbers}
    joined: dict[tuple[int, ...], tuple[Ints, Ints]] = {}
    for (key, split), parts in pieces.items():
        rows, values = parts[0]
        if len(parts) > 1:
            # Keys that were printed together share their rows.
            if (sources := tuple(id(rows) for rows, _ in parts)) not in joined:
                every = np.concatenate([rows for rows, _ in parts])
                joined[sources] = np.sort(every), np.argsort(every, kind="stable")
            rows, order = joined[sources]
            values = np.concatenate([values for _, values in parts])[order]
        # A writer may print its step again among the metrics, as `global_step:3.000`.
        repeats_step = role(key).kind == "step" and np.array_equal(values, table.axis("step")[entries[rows]])
        if key not in counted and not repeats_step:
            log.numbers.append(Series(key, rows, values, split, names.get(key)))
    if table.has("clock")[entries].any():
        log.wall_time = take_rows(table.axes["clock"], entries)
    return log


def _counter_columns(file: File, table: LineTable, entries: Ints, names: Mapping[str, str]) -> list[Series]:
    named = file.settings.step
    has_epochs, has_cycles = table.has("epoch")[entries].any(), table.has("cycle")[entries].any()
    keys = {"epoch": "epoch", "step": "step", "batch": "batch", "progress": "epoch_progress"}
    keys |= {"cycle": "round" if has_epochs else "episode"} | {group: group for group in words.GROUPS}
    if named and role(named).kind not in ("epoch", "batch", "cycle"):
        keys["step"] = named
    # A total inside a larger cycle, such as that of `Epoch 1, Step 5/40`, is not the run's plan.
    if not has_cycles:
        keys |= {"epoch_total": "max_epochs"} if has_epochs else {"step_total": names.get("max_steps", "max_steps")}
    columns = []
    for axis, key in keys.items():
        if axis in table.axes and len(
            rows := np.flatnonzero(~np.isnan(values := take_rows(table.axes[axis], entries)))
        ):
            columns.append(Series(key, rows, take_rows(values, rows)))
    return columns
