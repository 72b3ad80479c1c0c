"""Decides which printed numbers count the training, and which epoch each step is in."""

import numpy as np

from runlake.pipelines.extract.formats.console import words
from runlake.pipelines.extract.formats.console.bars import counts_alike
from runlake.pipelines.extract.formats.console.meaning import COUNTERS, Meaning
from runlake.pipelines.extract.formats.console.rows import Group, Rows, above, below, values_at
from runlake.pipelines.model.arrays import Mask

INNER = ("step", "batch", "progress")


def drop_false_counters(table: Rows) -> None:
    """Sets aside the counters that are settings, that count something else, or that look back."""
    printed_epochs = table.where(lambda meaning: "epoch" in meaning.axes and not meaning.is_bar)
    for group in table.where(_may_be_settings):
        meaning, first = group.meaning, group.rows[0]
        moves = any((table.axes[axis][group.rows] != table.axes[axis][first]).any() for axis in meaning.counters)
        opens = "epoch_total" in meaning.axes or ("epoch" in meaning.axes and table.axes["epoch"][first] <= 1)
        if not moves and not opens:
            table.leave(group, "its counter never moves, so the line holds settings")
        elif meaning.scores or _heads_an_evaluation(table, group):
            continue
        elif meaning.is_held_out or not ({"epoch", "step", "cycle"} & {*meaning.axes} or meaning.keys):
            table.forget(group, "step", "batch", "count", "progress")
        # A bar is drawn on another stream, so it can be ahead of the printed lines.
        elif meaning.is_bar and not meaning.keys and any(len(other.rows) > 1 for other in printed_epochs):
            table.forget(group, *COUNTERS)
    announced = np.roll(table.mask(table.where(lambda meaning: meaning.remark == "best follows")), 1)
    for group in table.where(lambda meaning: meaning.keys and {"epoch", "step"} & {*meaning.axes}):
        if (suspect := announced[group.rows] | (group.meaning.remark == "best")).any():
            counts = table.axes["epoch" if "epoch" in group.meaning.axes else "step"]
            earlier = values_at(counts, above(np.flatnonzero(~np.isnan(counts)), group.rows - 1))
            goes_back = (counts[group.rows] < earlier) & (
                announced[group.rows] | (counts[group.rows] > np.nanmin(counts))
            )
            table.leave(group, "the line looks back at the best step", suspect & goes_back)


def choose_counter(table: Rows) -> None:
    """Leaves one counter below the epoch: the one that most lines have."""
    has_epochs = table.has("epoch").any()
    for group in [] if table.has(*COUNTERS).any() else table.where(lambda meaning: "lead" in meaning.axes):
        if len(group.rows) > 2 and np.mean(np.diff(table.axes["lead"][group.rows]) > 0) >= 0.75:
            _rename(table, group, "lead", "step")
    for group in table.where(lambda meaning: "count" in meaning.axes):
        if not {"step", "batch"} & {*group.meaning.axes}:
            _rename(table, group, "count", "batch" if has_epochs else "step")
        table.forget(group, "count")
    steps, batches, cycles = (np.count_nonzero(table.has(axis)) for axis in ("step", "batch", "cycle"))
    if not has_epochs and cycles > 2 * max(steps, batches):
        for group in table.where(lambda meaning: meaning.counters):
            table.forget(group, "step", "batch")
            if "cycle" in group.meaning.axes:
                _rename(table, group, "cycle", "step")
        return
    for group in table.where(lambda meaning: "step" in meaning.axes and batches > 2 * steps):
        table.forget(group, "step")
    for group in table.where(lambda meaning: "batch" in meaning.axes and 0 < batches <= 2 * steps):
        if "step" not in group.meaning.axes:
            table.forget(group, "batch")


def add_epochs(table: Rows) -> None:
    """Gives the lines that count only steps or batches their epoch."""
    marks = np.flatnonzero(table.has("epoch"))
    rows = np.flatnonzero(table.has(*INNER) & ~table.has("epoch"))
    if not len(marks) or not len(rows):
        return
    source, epoch = above(marks, rows), table.axes["epoch"]
    trained = table.mask(table.where(lambda meaning: meaning.has_training_loss))
    # Where training comes before the first epoch's line, those lines close their epochs.
    if trained[rows[rows < marks[0]]].any() and closing_rows(table)[marks[0]]:
        source = below(marks, rows)
    for axis in table.axes.keys() & {"epoch", "epoch_total", "cycle", *words.GROUPS}:
        column = table.axes[axis]
        column[rows] = np.where(np.isnan(column[rows]), values_at(column, source), column[rows])
    epoch[rows[(source < 0) & (rows > marks[-1])]] = epoch[marks[-1]] + 1


def _may_be_settings(meaning: Meaning) -> bool:
    if not meaning.counters or meaning.form == "box" or (meaning.writer and meaning.keys):
        return False
    return not meaning.scores or (len(meaning.keys) > 10 and not any(map(words.is_loss, meaning.keys)))


def _heads_an_evaluation(table: Rows, group: Group) -> bool:
    """Whether a line such as `Evaluation at step 391` gives the training's step, and does not count its own batches."""
    meaning = group.meaning
    trainings = table.where(lambda other: other.has_training_loss)
    is_heading = meaning.is_held_out and not meaning.is_bar and "step_total" not in meaning.axes
    return is_heading and any(counts_alike(table, group, other, "step") for other in trainings)


def _rename(table: Rows, group: Group, old: str, new: str) -> None:
    for suffix in ("", "_total"):
        if old + suffix in group.meaning.axes:
            table.axis(new + suffix)[group.rows] = table.axes[old + suffix][group.rows]
            group.meaning = group.meaning._replace(axes=(*group.meaning.axes, new + suffix))
    table.forget(group, old)


def closing_rows(table: Rows) -> Mask:
    """The rows that report on what came before them, as a heading does not."""
    return table.mask(table.where(lambda meaning: meaning.scores or meaning.remark == "ends"))
