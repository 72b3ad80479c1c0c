"""Nests the counters of a file: round, then epoch, then step or batch. An inner line inherits the outer counters."""

import numpy as np

from runlake.pipelines.extract.formats.console import words
from runlake.pipelines.extract.formats.console.meaning import COUNTERS, Meaning
from runlake.pipelines.extract.formats.console.ranking import counts_alike
from runlake.pipelines.extract.formats.console.rows import LineTable, RowGroup, above, below, values_at
from runlake.pipelines.model.arrays import Mask
from runlake.pipelines.model.behaviour import is_counter, is_nested_counter
from runlake.pipelines.model.vocabulary import is_loss

INNER = ("step", "batch", "progress")


def nest_counters(table: LineTable) -> None:
    """Decide which numbers are the training's counters, and give each inner line its epoch and round."""
    _drop_preamble(table)
    _drop_false_counters(table)
    _promote_counting_column(table)
    _choose_counter(table)
    _add_epochs(table)
    _nest_in_rounds(table)
    _drop_item_lines(table)


def _nest_in_rounds(table: LineTable) -> None:
    """Put the epochs in their rounds, if they restart whenever a round begins, as those of federated clients do."""
    marks, rows = np.flatnonzero(table.has("cycle")), np.flatnonzero(table.has("epoch"))
    if len(marks) < 2 or len(rows) < 2 or not is_counter(table.axes["cycle"][marks]):
        return
    cycle, epoch = table.axes["cycle"], table.axes["epoch"]
    closes = rows[0] < marks[0] and closing_rows(table)[marks[0]]
    rounds = values_at(cycle, (below if closes else above)(marks, rows))
    turns = np.diff(rounds) > 0
    if np.count_nonzero(turns) < 2 or (np.diff(epoch[rows])[turns] > 0).mean() > 0.2:
        return
    # The last round may not have been closed yet.
    cycle[rows] = np.where(np.isnan(rounds), cycle[marks[-1]] + 1 if closes else cycle[marks[0]], rounds)
    of_rounds = table.where(lambda meaning: meaning.scores and meaning.counters == ["cycle"])
    if not of_rounds:
        return
    # Lines that score each round show one shared model, so the clients are no trainings of their own.
    table.axes.pop("client", None)
    local = {
        key.lower() for group in table.where(lambda meaning: "epoch" in meaning.axes) for key in group.meaning.keys
    }
    for group in of_rounds:
        group.rename(lambda key: f"{key}_round" if key.lower() in local else key)
        source = above(rows, group.rows)
        epoch[group.rows] = np.where(values_at(cycle, source) == cycle[group.rows], values_at(epoch, source), np.nan)


def _drop_item_lines(table: LineTable) -> None:
    """Set aside the lines about single clients or samples, in a file whose scores come once for each round."""
    if table.has("epoch", *INNER, *words.GROUPS).any():
        return
    groups = table.where(lambda meaning: meaning.keys and "cycle" in meaning.axes)
    repeated = [
        group for group in groups if (np.diff(table.axes["cycle"][group.rows]) == 0).sum() > len(group.rows) / 2
    ]
    if any(group.meaning.scores and group not in repeated for group in groups):
        for group in repeated:
            table.set_aside(group, "the line is printed several times for one step")


def _drop_preamble(table: LineTable) -> None:
    """Set aside the `name = value` lines that come only before the first counted score, or start there and never
    change.
    """
    counted = table.where(lambda meaning: meaning.counters and meaning.scores)
    start = min((group.rows[0] for group in counted), default=0)
    for group in table.where(lambda meaning: meaning.remark == "assignment"):
        if group.rows[-1] < start or (len(group.rows) > 1 and group.rows[0] < start and not group.varies):
            table.set_aside(group, "the line holds settings or source code")


def _promote_counting_column(table: LineTable) -> None:
    """Take a column that counts up within each epoch as the step, whatever its name, if no line has one."""
    if table.has("step", "batch", "count", "progress").any():
        return
    for group in table.where(lambda meaning: meaning.counters == ["epoch"] and meaning.keys and not meaning.is_bar):
        for key, values in zip(group.meaning.keys, group.values, strict=True):
            is_free = not (words.is_score(key) or words.is_time(key) or words.is_outcome(key))
            if is_free and is_nested_counter(values, table.axes["epoch"][group.rows]):
                table.axis("step")[group.rows], group.is_promoted = values, True
                group.meaning = group.meaning._replace(axes=(*group.meaning.axes, "step"))
                group.keep_keys(key.__ne__)
                break
    headings = np.flatnonzero(table.has("epoch"))
    for group in table.where(lambda meaning: "lead" in meaning.axes and meaning.has_training_loss):
        if len(headings) and is_nested_counter(
            table.axes["lead"][group.rows], above(headings, group.rows).astype(float)
        ):
            _rename_axis(table, group, "lead", "step")
            group.is_promoted = True


def _drop_false_counters(table: LineTable) -> None:
    """Discard the counters that are really settings, count something other than training, or recall the best step."""
    printed_epochs = table.where(lambda meaning: "epoch" in meaning.axes and not meaning.is_bar)
    for group in table.where(_may_be_settings):
        meaning, first = group.meaning, group.rows[0]
        moves = any((table.axes[axis][group.rows] != table.axes[axis][first]).any() for axis in meaning.counters)
        opens = "epoch_total" in meaning.axes or ("epoch" in meaning.axes and table.axes["epoch"][first] <= 1)
        if not moves and not opens:
            table.set_aside(group, "its counter never moves, so the line holds settings")
        elif meaning.scores or _heads_an_evaluation(table, group):
            continue
        elif meaning.is_held_out or not ({"epoch", "step", "cycle"} & {*meaning.axes} or meaning.keys):
            table.remove_axes(group, "step", "batch", "count", "progress")
        # A bar is drawn on another stream, so it can be ahead of the printed lines.
        elif meaning.is_bar and not meaning.keys and any(len(other.rows) > 1 for other in printed_epochs):
            table.remove_axes(group, *COUNTERS)
    announced = np.roll(table.mask(table.where(lambda meaning: meaning.remark == "best follows")), 1)
    for group in table.where(lambda meaning: meaning.keys and {"epoch", "step"} & {*meaning.axes}):
        if (suspect := announced[group.rows] | (group.meaning.remark == "best")).any():
            counter = table.axes["epoch" if "epoch" in group.meaning.axes else "step"]
            earlier = values_at(counter, above(np.flatnonzero(~np.isnan(counter)), group.rows - 1))
            goes_back = (counter[group.rows] < earlier) & (
                announced[group.rows] | (counter[group.rows] > np.nanmin(counter))
            )
            table.set_aside(group, "the line looks back at the best step", suspect & goes_back)


def _choose_counter(table: LineTable) -> None:
    """Keep only one counter below the epoch (step or batch), preferring the one that most lines have."""
    has_epochs = table.has("epoch").any()
    for group in [] if table.has(*COUNTERS).any() else table.where(lambda meaning: "lead" in meaning.axes):
        if len(group.rows) > 2 and np.mean(np.diff(table.axes["lead"][group.rows]) > 0) >= 0.75:
            _rename_axis(table, group, "lead", "step")
    for group in table.where(lambda meaning: "count" in meaning.axes):
        if not {"step", "batch"} & {*group.meaning.axes}:
            _rename_axis(table, group, "count", "batch" if has_epochs else "step")
        table.remove_axes(group, "count")
    steps, batches, cycles = (np.count_nonzero(table.has(axis)) for axis in ("step", "batch", "cycle"))
    if not has_epochs and cycles > 2 * max(steps, batches):
        for group in table.where(lambda meaning: meaning.counters):
            table.remove_axes(group, "step", "batch")
            if "cycle" in group.meaning.axes:
                _rename_axis(table, group, "cycle", "step")
        return
    for group in table.where(lambda meaning: "step" in meaning.axes and batches > 2 * steps):
        table.remove_axes(group, "step")
    for group in table.where(lambda meaning: "batch" in meaning.axes and 0 < batches <= 2 * steps):
        if "step" not in group.meaning.axes:
            table.remove_axes(group, "batch")


def _add_epochs(table: LineTable) -> None:
    """Give an epoch to the lines that count only steps or batches, from the nearest line that has one."""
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
    return not meaning.scores or (len(meaning.keys) > 10 and not any(map(is_loss, meaning.keys)))


def _heads_an_evaluation(table: LineTable, group: RowGroup) -> bool:
    """Return whether a line such as `Evaluation at step 391` gives the training's step, not a batch of its own."""
    meaning = group.meaning
    trainings = table.where(lambda other: other.has_training_loss)
    is_heading = meaning.is_held_out and not meaning.is_bar and "step_total" not in meaning.axes
    return is_heading and any(counts_alike(table, group, other, "step") for other in trainings)


def _rename_axis(table: LineTable, group: RowGroup, old: str, new: str) -> None:
    for suffix in ("", "_total"):
        if old + suffix in group.meaning.axes:
            table.axis(new + suffix)[group.rows] = table.axes[old + suffix][group.rows]
            group.meaning = group.meaning._replace(axes=(*group.meaning.axes, new + suffix))
    table.remove_axes(group, old)


def closing_rows(table: LineTable) -> Mask:
    """Mark the rows that report on the lines above them (scores, or `epoch 3 done`), unlike a heading."""
    return table.mask(table.where(lambda meaning: meaning.scores or meaning.remark == "ends"))
