"""Combines the epoch and batch counters of a text into one step."""

import numpy as np

from runlake.pipelines.extract.formats.console.nesting import INNER
from runlake.pipelines.extract.formats.console.rows import LineTable, above, below, values_at
from runlake.pipelines.model.arrays import Floats, Ints, change_mask


def count_steps(table: LineTable) -> None:
    axis = "step" if table.has("step").any() else "batch"
    counting = table.where(lambda meaning: {axis, "progress"} & {*meaning.axes})
    marks = np.flatnonzero(table.mask(counting) & table.has(axis))
    has_epochs = table.has("epoch").any()
    if has_epochs and len(marks) and _epochs_are_finer(table, marks):
        return _count_in_epochs(table, axis)
    # The mean of an epoch is not one more batch.
    stepped = {key.lower() for group in counting for key in group.meaning.keys}
    for group in table.where(lambda meaning: meaning.keys and not {*INNER} & {*meaning.axes}):
        if has_epochs or group.meaning.counters:
            group.rename(lambda key: f"{key}_epoch" if key.lower() in stepped else key)
        elif not group.meaning.is_held_out:
            group.rename(lambda key: f"{key}_mean" if key.lower() in stepped else key)
    if not len(marks):
        return None
    if has_epochs:
        _count_by_total(table, axis, marks)
    elif axis == "batch" and not table.has("cycle").any():
        _count_passes_on(table, marks)
    return _fill_steps(table) if table.has("step").any() else None


def restarts(table: LineTable, entries: Ints) -> list[int]:
    """Return the entries that start a new training whose first epochs are missing from the text.

    They follow the last planned epoch, and go back to an early epoch other than the first.
    """
    if not table.has("epoch_total")[entries].any():
        return []
    epoch, total = table.axes["epoch"][entries], table.axes["epoch_total"][entries]
    follows = (epoch[:-1] == total[:-1]) & (2 * epoch[1:] < epoch[:-1]) & (epoch[1:] > np.nanmin(epoch))
    return [int(entry) + 1 for entry in np.flatnonzero(follows) if entry + 2 < len(entries)]


def _fill_steps(table: LineTable) -> None:
    """Give each line without a step the last step above it. Lines that only close epochs are left to `normalize`."""
    has_step, has_epoch = table.has("step"), table.has("epoch")
    groups = table.where(lambda meaning: meaning.keys)
    stepped = {key for group in groups if has_step[group.rows].any() for key in group.meaning.keys}
    for group in groups:
        lacks = ~has_step[group.rows]
        if lacks.any() and (stepped.intersection(group.meaning.keys) or not has_epoch[group.rows].all()):
            source = above(np.flatnonzero(has_step), group.rows)
            table.axes["step"][group.rows] = values_at(table.axes["step"], source)
            table.set_aside(group, "the line comes before any step", source < 0)


def _epochs_are_finer(table: LineTable, marks: Ints) -> bool:
    """Return whether steps are printed so rarely that several epochs would share one.

    `marks` are the rows that have a step or batch number.
    """
    for group in table.where(lambda meaning: meaning.scores and meaning.counters == ["epoch"]):
        epochs = table.axes["epoch"][group.rows]
        shared = ~change_mask(above(marks, group.rows))[1:] & (np.diff(epochs) > 0)
        if len(marks) < len(group.rows) and 4 * np.count_nonzero(shared) > len(shared):
            return True
    return False


def _count_in_epochs(table: LineTable, axis: str) -> None:
    by_epoch = {key for group in table.where(lambda meaning: axis not in meaning.axes) for key in group.meaning.keys}
    for group in table.where(lambda meaning: axis in meaning.axes):
        group.rename(lambda key: f"{key}_{axis}" if key in by_epoch else key)
        table.set_aside(group, "the line comes before any epoch", np.isnan(table.axes["epoch"][group.rows]))
    for name in (axis, f"{axis}_total"):
        table.axes.pop(name, None)


def _count_by_total(table: LineTable, axis: str, marks: Ints) -> None:
    """Turn batch counts with a total into global steps.

    `Epoch 2, batch 10/390` is step 400, and the lines that close epoch 2 are at step 780. `axis` is the counter that
    holds the batch count, and `marks` are the rows that have it.
    """
    epoch, count, total = table.axes["epoch"], table.axes[axis], table.axis(f"{axis}_total")
    totalled = marks[~np.isnan(total[marks]) & ~np.isnan(epoch[marks])]
    if (
        len(totalled) < len(marks)
        or table.has("cycle").any()
        or not _are_batches(epoch[marks], count[marks], total[marks])
    ):
        return
    first_epoch, first_batch = min(np.nanmin(epoch), 1), min(count[marks].min(), 1)
    if axis == "step" and not (np.diff(epoch[marks]) > 0).any() and epoch[marks[0]] != first_epoch:
        return
    rows = np.flatnonzero(~np.isnan(epoch) & ~table.has("progress"))
    before, after = above(marks, rows), below(marks, rows)
    has_before, has_after = (values_at(epoch, side) == epoch[rows] for side in (before, after))
    has_after &= ~has_before | (values_at(count, after) >= values_at(count, before))
    size = total[np.where(has_before | ((before >= 0) & ~has_after), before, after)]
    # The lines below a bare `Step 10/390` are that step's own.
    headed = table.mask(table.where(lambda meaning: axis in meaning.axes and not meaning.scores))[before]
    headed &= ~np.isnan(count[rows])
    within = np.where(has_before & (has_after | headed), count[before], np.where(has_after, 0, size) + first_batch - 1)
    table.axes[axis] = np.full(len(table), np.nan)
    table.axis("step")[rows] = np.maximum((epoch[rows] - first_epoch) * size + within, 0)


def _are_batches(epoch: Floats, count: Floats, total: Floats) -> bool:
    """Return whether the count starts over in each epoch, and all epochs of a training have one size."""
    turns = np.diff(epoch) > 0
    if (epoch != np.floor(epoch)).any() or (count > total).any() or (np.diff(total)[turns] != 0).any():
        return False
    return bool(2 * np.count_nonzero(np.diff(count)[turns] <= 0) >= np.count_nonzero(turns))


def _count_passes_on(table: LineTable, marks: Ints) -> None:
    """Turn a batch count that restarts, in a text without epochs, into a step that keeps rising.

    `marks` are the rows that have the batch count.
    """
    batch, total = table.axes.pop("batch"), table.axis("batch_total")[marks]
    counts = batch[marks]
    sizes = np.where(np.isnan(total), counts + (counts.min() == 0), total)[:-1]
    offsets = np.concatenate(([0], np.cumsum(np.where(np.diff(counts) < 0, sizes, 0))))
    table.axes["step"] = batch + offsets[np.maximum(np.searchsorted(marks, np.arange(len(table)), "right") - 1, 0)]
