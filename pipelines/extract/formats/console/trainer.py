"""Finds the steps of the dicts that the Hugging Face Trainer prints, from the progress bars around them."""

from collections import Counter

import numpy as np

from runlake.pipelines.extract.formats.console.rows import LineTable, below
from runlake.pipelines.extract.log import Log, Series
from runlake.pipelines.model.arrays import Floats, Ints


def drop_echoes(table: LineTable) -> None:
    """Drop the dicts that repeat the one before, as when two nodes print them.

    Only a dict with a gradient norm or a runtime is dropped, since a rounded loss may repeat by chance.
    """
    order = np.cumsum(table.mask(table.where(lambda meaning: meaning.keys)))
    for group in table.where(lambda meaning: meaning.keys):
        exact = group.values[[key == "grad_norm" or key.endswith("_runtime") for key in group.meaning.keys]]
        repeats = (np.diff(order[group.rows]) == 1) & (group.values[:, 1:] == group.values[:, :-1]).all(axis=0)
        table.set_aside(group, "", np.concatenate(([False], repeats)) & (np.isfinite(exact) & (exact != 0)).any(axis=0))


def add_steps(log: Log, table: LineTable, entries: Ints) -> None:
    """Add a step column to the log from its progress bars, if they are reliable. `entries` are its rows in `table`."""
    columns = {column.key: column for column in log.numbers}
    drawings = np.flatnonzero(table.axis("done_total") < 2**53)
    if "step" in columns or not len(drawings) or not {"epoch", "loss"} <= columns.keys():
        return
    done, totals = (table.axes[axis][drawings].clip(0, 2**53).astype(np.int64) for axis in ("done", "done_total"))
    drawn = np.searchsorted(drawings, entries)
    wipes = np.flatnonzero(table.mask(table.where(lambda meaning: meaning.remark == "wiped")))
    after_wipes = np.flatnonzero(np.isin(drawings, below(drawings, wipes)))
    # Evaluation and data loading draw bars too, with totals of their own.
    nearby = totals[np.clip(np.concatenate([drawn - 1, drawn]), 0, len(totals) - 1)]
    for total, _ in Counter(nearby.tolist()).most_common(3):
        (bars,) = (totals == total).nonzero()
        following = np.searchsorted(bars, drawn)
        before, after = done[bars[np.maximum(following - 1, 0)]], done[bars[np.minimum(following, len(bars) - 1)]]
        redrawn = done[np.intersect1d(bars, after_wipes)]
        if (steps := _sure_steps(before, after, redrawn, columns["loss"].rows, columns["epoch"])) is not None:
            log.numbers.append(Series("step", np.arange(log.entries), steps.astype(np.float64)))
            log.metadata.max_steps = total
            return


def _sure_steps(before: Ints, after: Ints, redrawn: Ints, training: Ints, epoch: Series) -> Ints | None:
    """Return each entry's step from the progress bars before or after it, or None if the epochs contradict them.

    tqdm redraws the bar after printing, so the bar after is preferred: the bar before may be some steps old. Buffered
    dicts arrive in bursts beside unrelated bars, and then only the order of the `redrawn` bars gives the steps.
    `training` are the entries that have a training loss.
    """
    agreed = np.array_equal(before[training], after[training])
    for steps in (after, before, *_in_order(redrawn, training, epoch, len(before))):
        strides = np.diff(steps[training])
        if (
            strides.all()
            and ((agreed and steps is after) or _is_regular(steps[training]))
            and _follows(steps[epoch.rows], epoch.values)
        ):
            return steps
    return None


def _in_order(redrawn: Ints, training: Ints, epoch: Series, entries: int) -> list[Ints]:
    """Assign the steps of the redrawn bars to the entries in order. Return `[steps]`, or `[]` if there are too few.

    `training` are the entries that have a training loss, and `entries` is the length of the log.
    """
    steps = redrawn[np.diff(redrawn, prepend=-1) != 0]
    is_new_step = np.zeros(entries, np.bool_)
    is_new_step[epoch.rows] = np.diff(epoch.values, prepend=-1) != 0
    is_new_step[training] = is_new_step[0] = True
    return [steps[is_new_step.cumsum() - 1]] if is_new_step.sum() <= len(steps) else []


def _is_regular(steps: Ints) -> bool:
    """Return whether these are multiples of one logging interval, apart from a logged first step."""
    steps = steps[steps != 1]
    return len(steps) > 1 and not (steps % np.abs(np.diff(steps)).clip(1).min()).any()


def _follows(steps: Ints, epochs: Floats) -> bool:
    """Return whether a constant number of steps per epoch explains every entry, allowing for rounded epochs."""
    slack = np.maximum(0.005 if np.array_equal(epochs, epochs.round(2)) else 0, epochs * 5e-4) + 1e-9
    # The last update of an epoch can be short, which shifts later epochs by less than a step each.
    drift = np.floor(epochs)
    most = (steps + drift) / np.maximum(epochs - slack, 1e-12)
    least = (steps - drift) / (epochs + slack)
    return bool(least.max() <= most[epochs > slack].min(initial=np.inf))
