"""From the scanned lines of a text to its log."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from runlake.pipelines.extract.file import File
from runlake.pipelines.extract.formats.console import bars, counters, headings, steps, trainer, uncounted, words
from runlake.pipelines.extract.formats.console.meaning import COUNTERS
from runlake.pipelines.extract.formats.console.rows import Group, Rows
from runlake.pipelines.extract.formats.console.scan import Found, Scan
from runlake.pipelines.extract.formats.console.writers import CATBOOST, TRAINER, WRITERS
from runlake.pipelines.extract.log import Log, Series
from runlake.pipelines.model.arrays import Floats, Ints, at, marked
from runlake.pipelines.model.vocabulary import role

_REJECTS_SHOWN = 20
_STRAY_LINES = 10


@dataclass
class Printed:
    """What a text gave: its log, and the lines that went into it or were left."""

    log: Log
    table: Rows
    unknown: Found | None
    """The commonest shape with several numbers that meant nothing."""

    @property
    def is_counted(self) -> bool:
        return bool(self.table.has(*COUNTERS).any())

    @property
    def groups(self) -> list[Group]:
        return self.table.where(lambda meaning: meaning.keys)

    def reject_left(self) -> None:
        """One reject for each shape that names a metric and was left. None is a fault."""
        named = (left for left in self.table.left if left.meaning.left or left.meaning.scores)
        for index, left in enumerate(sorted(named, key=lambda left: left.line)):
            if index < _REJECTS_SHOWN:
                raw = left.found.example if left.found.line == left.line else None
                self.log.file.reject(left.reason, line=left.line, raw=raw, count=left.times, fault=False)
            else:
                self.log.file.reject(left.reason, count=left.times, fault=False)


def assemble(file: File, scan: Scan) -> Printed:
    table = Rows.of(scan.found)
    # A counter may be as large as a float.
    with np.errstate(all="ignore"):
        headings.keep_one_rank(table)
        writer = _main_writer(table)
        if writer == TRAINER:
            trainer.drop_echoes(table)
        else:
            _place(table)
        entries = np.flatnonzero(table.mask(table.where(lambda meaning: meaning.keys)))
        entries = entries if writer == TRAINER else uncounted.shared_entries(table, entries)
        log = _log(file, table, entries, WRITERS[writer].names if writer else {})
        if writer == TRAINER:
            trainer.add_steps(log, table, entries)
        else:
            # Going back to before the first step is what makes later stages begin a new training.
            log.purges = [(entry, 0) for entry in steps.restarts(table, entries)]
    return Printed(log, table, scan.unknown)


def _main_writer(table: Rows) -> str:
    """The known writer with the most lines. If its lines are the whole log, all others are set aside."""
    lines: Counter[str] = Counter()
    for group in table.where(lambda meaning: meaning.writer and meaning.keys):
        lines[group.meaning.writer] += group.found.count
    writer = max(lines, key=lines.__getitem__, default="")
    others = table.where(
        lambda meaning: meaning.scores and not (meaning.writer or meaning.is_bar or meaning.remark == "aside")
    )
    if lines[writer] == 1 and any(len(group.rows) > _STRAY_LINES for group in others):
        for group in table.where(lambda meaning: meaning.writer == writer):
            group.meaning = group.meaning._replace(writer="")
        return ""
    for group in table.where(lambda meaning: (meaning.keys or meaning.counters) and meaning.writer != writer):
        if writer and (WRITERS[writer].alone or group.meaning.writer == TRAINER):
            if group.meaning.is_bar:
                group.meaning, group.values = group.meaning._replace(keys=()), group.values[:0]
            else:
                table.leave(group, f"the file is the output of {writer}, and this line is not one of its entries")
    return writer


def _place(table: Rows) -> None:
    headings.join_boxes(table)
    headings.add_sections(table)
    headings.add_splits(table)
    headings.refuse_second_passes(table)
    bars.keep_results(table)
    bars.name_validation_bars(table)
    bars.keep_last_values(table)
    bars.keep_new_asides(table)
    counters.drop_false_counters(table)
    counters.choose_counter(table)
    counters.add_epochs(table)
    uncounted.place_uncounted(table)
    steps.count_steps(table)
    _name_scores(table)


def _name_scores(table: Rows) -> None:
    """CatBoost prints its metric without a name. One that rises on the training set and stays within 1 is no loss."""
    for group in table.where(lambda meaning: meaning.writer == CATBOOST and "learn loss" in meaning.keys):
        learned, step = group.values[group.meaning.keys.index("learn loss")], table.axis("step")[group.rows]
        starts = np.flatnonzero(np.append(True, np.diff(step) <= 0))
        sizes = np.diff(starts, append=len(step))
        highest = group.values[list(map(words.is_loss, group.meaning.keys))].max(axis=0)
        rises = (learned[starts + sizes - 1] > learned[starts]) & (np.maximum.reduceat(highest, starts) <= 1)
        if rises.any():
            table.take(group, np.repeat(rises, sizes)).rename(lambda key: key.replace(" loss", " score"))


def _log(file: File, table: Rows, entries: Ints, names: Mapping[str, str]) -> Log:
    log = Log(file, len(entries), lines=at(table.lines, entries))
    number = np.cumsum(marked(entries, len(table))) - 1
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
        if key not in counted:
            log.numbers.append(Series(key, rows, values, split, names.get(key)))
    if table.has("clock")[entries].any():
        log.wall_time = at(table.axes["clock"], entries)
    return log


def _counter_columns(file: File, table: Rows, entries: Ints, names: Mapping[str, str]) -> list[Series]:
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
        if axis in table.axes and len(rows := np.flatnonzero(~np.isnan(values := at(table.axes[axis], entries)))):
            columns.append(Series(key, rows, at(values, rows)))
    return columns
