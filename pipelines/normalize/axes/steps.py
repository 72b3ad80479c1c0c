"""Give every entry its step: the logged step, a running count of batches, the epoch, or the row number."""

from dataclasses import replace

import numpy as np

from runlake.pipelines.extract.log import Log, Series
from runlake.pipelines.model.arrays import (
    Floats,
    Ints,
    Mask,
    change_mask,
    last_true_index,
    mask_of,
    rises,
    same,
    stretch_starts,
    take_rows,
)
from runlake.pipelines.model.training import StepUnit
from runlake.pipelines.normalize.axes.counters import Counting
from runlake.pipelines.normalize.log_table import LogTable, divide_series

# Above this, float64 no longer holds every whole number.
_LARGEST_STEP = 2**53
_EPOCH_ROWS_REPAIR = "epoch rows placed at the preceding step"


def count_steps(table: LogTable, counting: Counting, log: Log) -> tuple[LogTable | None, StepUnit]:
    """Fill in `table.step`, and return the table and the unit of its steps.

    Entries without a valid step are rejected and left out. The table is None if no numbers remain.
    """
    if (every := log.file.settings.every) and log.has_free_columns:
        if not _has_rising_steps(table, counting, log):
            table.step, table.counter = _line_counts(table, log) * every, None
            return table, "step"
        log.file.unused_setting("every", "the log has steps of its own, and none of them repeats")
    unit: StepUnit = "step"
    if table.cycle is not None and table.counter is not None and table.epoch is None:
        table.counter = _as_running_count(table, table.counter, table.cycle)
    elif table.cycle is not None and table.epoch is not None:
        table.epoch = _as_running_count(table, _epochs_across_clients(table, table.epoch, table.cycle), table.cycle)
    if counting == "marked":
        table.epoch = _epochs_of_marked_steps(table, log)
        if table.step.min() >= 0 and table.step.max() <= _LARGEST_STEP:
            table.step = _running_marked_steps(table, log)
            return table, log.step_unit
        logged, unit = table.step.astype(np.float64), log.step_unit
    elif table.counter is not None:
        logged = _logged_steps(table, table.counter, counting, log)
    elif table.epoch is not None and _can_epochs_be_steps(table, table.epoch):
        logged, unit = table.epoch, "epoch"
    else:
        table.step = _row_numbers(table, log)
        return table, "row"
    table.step = logged.astype(np.int64)
    table.counter = None
    good = (table.step == logged) & (logged >= 0) & (logged <= _LARGEST_STEP)
    if good.all():
        return table, unit
    _reject_bad_steps(table, logged, ~good, unit, log)
    return table.parts(good.astype(np.int64) - 1).get(0), unit


def _has_rising_steps(table: LogTable, counting: Counting, log: Log) -> bool:
    steps = (table.step if log.step_unit == "step" else None) if counting == "marked" else table.counter
    return steps is not None and all(rises(take_rows(steps, rows)) for rows in table.row_sets())


def _line_counts(table: LogTable, log: Log) -> Ints:
    """Number the entries for the `every` setting, from 1 in each training.

    Only the commonest kind of entry is counted, and any other entry repeats the preceding number. If two values of one
    key would then share a number, every entry is counted.
    """
    counted = mask_of(max(table.row_sets(), key=len), len(table))
    if not all(rises(np.cumsum(counted, dtype=np.int64)[rows]) for rows in table.row_sets()):
        counted[:] = True
    counts = np.cumsum(counted)
    starts = np.arange(len(table)) + 1 - _row_numbers(table, log)
    return np.asarray(counts - (counts - counted)[starts])


def _reject_bad_steps(table: LogTable, logged: Floats, bad: Mask, unit: StepUnit, log: Log) -> None:
    """Reject the `bad` entries that hold numbers, because their step is missing or invalid."""
    bad = bad & mask_of(np.concatenate(table.row_sets()), len(table))
    missing = np.isnan(logged)
    log.reject(table.entry[bad & missing], f"the {unit} is missing")
    reason = f"the {unit} is not a whole number from 0 to 2^53"
    log.reject(table.entry[bad & ~missing], reason, key=unit, raw=logged[bad & ~missing])


def _epochs_of_marked_steps(table: LogTable, log: Log) -> Floats | None:
    """Return each entry's epoch, for a format with its own field for the step. Return None if there are no epochs.

    Such a format logs the epoch as one metric among others, so it is copied to all entries of the same step.
    """
    if table.epoch is None:
        return table.step.astype(np.float64) if log.step_unit == "epoch" else None
    if not (missing := np.isnan(table.epoch)).any():
        return table.epoch
    starts = stretch_starts(table.step)
    shared = np.repeat(np.fmin.reduceat(table.epoch, starts), np.diff(starts, append=len(table)))
    return np.where(missing, shared, table.epoch)


def _running_marked_steps(table: LogTable, log: Log) -> Ints:
    """Return the steps in the format's own step field, as a running count if they restart with each logged epoch.

    That happens when a loop passes the batch number within the epoch to its logger as the step.
    """
    if table.epoch is None or log.step_unit == "epoch" or log.cumulative or log.purges:
        return table.step
    if not (table.step[1:] < table.step[:-1]).any():
        return table.step
    counted = _as_running_count(table, table.step.astype(np.float64), table.epoch)
    return np.where(np.isnan(table.epoch), table.step, counted.astype(np.int64))


def _logged_steps(table: LogTable, counter: Floats, counting: Counting, log: Log) -> Floats:
    """Return each entry's step from a step or batch column. A row that closes an epoch gets the preceding step."""
    if table.epoch is None:
        return counter
    counter = _as_running_count(table, _without_evaluation_sizes(table, counter, table.epoch, log), table.epoch)
    if not (missing := np.isnan(counter)).any():
        return counter
    # Rows that close an epoch often have no step. Other rows that lack one are faulty.
    closing = missing & ~np.isnan(table.epoch)
    if counting == "step":
        stepless = [rows for rows in table.row_sets() if missing[rows].all()]
        closing &= mask_of(np.concatenate(stepless), len(table)) if stepless else False
    if not closing.any():
        return counter
    log.file.repaired(_EPOCH_ROWS_REPAIR)
    table.series = _with_epoch_means_apart(table.series, closing)
    before = last_true_index(~missing)
    return np.where(closing, np.where(before < 0, 0, counter[before]), counter)


def _without_evaluation_sizes(table: LogTable, counter: Floats, epoch: Floats, log: Log) -> Floats:
    """Return `counter` with the preceding training step in the evaluation rows that hold their own size.

    Such rows have the same count in every epoch, which is the number of evaluation batches.
    """
    if rises(counter):
        return counter
    before = last_true_index(mask_of(table.main_series().rows, len(table)))
    for rows in {id(item.rows): item.rows for item in table.series if item.split != "train"}.values():
        if (counter[rows] == counter[rows[0]]).all() and epoch[rows[0]] < epoch[rows[-1]]:
            last = before[rows]
            behind = (last >= 0) & (epoch[last] == epoch[rows]) & (counter[last] > counter[rows])
            if behind.any():
                log.file.repaired(_EPOCH_ROWS_REPAIR)
                counter = counter.copy()
                counter[rows[behind]] = counter[last[behind]]
    return counter


def _with_epoch_means_apart(series: list[Series], closing: Mask) -> list[Series]:
    """Split each series that is logged both per step and in the `closing` rows, into `KEY` and `KEY_epoch`.

    `closing` marks the rows that end an epoch. Without the split, an epoch's mean would replace the value of the
    epoch's last step.
    """
    in_steps = {(item.key, item.split) for item in series if not closing[item.rows].all()}

    def relabel(item: Series, closes: int) -> Series:
        return replace(item, name=f"{item.label}_epoch") if closes and (item.key, item.split) in in_steps else item

    return list(divide_series(series, closing.astype(np.int64), relabel))


def _as_running_count(table: LogTable, counter: Floats, epoch: Floats) -> Floats:
    """Turn a counter that restarts with each epoch into a running count: `1, 2, 1, 2` gives `1, 2, 3, 4`.

    Any other counter is returned unchanged.
    """
    if rises(counter) or (epoch > np.floor(epoch)).any():
        return counter
    main = table.main_series().rows
    if _restarts_each_epoch(take_rows(counter, main), take_rows(epoch, main)):
        return _add_epoch_offsets(counter, epoch, main[_relaunches(take_rows(counter, main), take_rows(epoch, main))])
    # Evaluation rows may count their own batches beside the training's global step.
    logged, counter, taken = counter, counter.copy(), mask_of(main, len(table))
    for rows in table.row_sets():
        if not taken[rows].any() and _restarts_each_epoch(logged[rows], epoch[rows]):
            counter[rows], taken[rows] = _add_epoch_offsets(logged[rows], epoch[rows], rows[:0]), True
    return counter


def _epochs_across_clients(table: LogTable, epoch: Floats, cycle: Floats) -> Floats:
    """Renumber the epochs to keep rising within each round, if most rounds repeat them, once for each client.

    This is for federated learning. `cycle` is each entry's round.
    """
    main = table.main_series().rows
    falls = np.diff(take_rows(epoch, main)) < 0
    moves = np.diff(take_rows(cycle, main))
    pass_starts = main[1:][falls & (moves == 0)]
    if not (moves > 0).any() or 2 * len(pass_starts) <= np.count_nonzero(moves > 0) + 1:
        return epoch
    added = np.zeros(len(epoch))
    added[pass_starts] = take_rows(epoch, main)[:-1][falls & (moves == 0)] - epoch[pass_starts] + 1
    total = np.cumsum(added)
    return np.asarray(epoch + total - total[last_true_index(change_mask(cycle))])


def _restarts_each_epoch(counter: Floats, epoch: Floats) -> bool:
    known = (counter >= 0) & ~np.isnan(epoch)
    counter, epoch = counter[known], epoch[known]
    epoch_ends = np.flatnonzero(epoch[1:] > epoch[:-1])
    restarts = np.count_nonzero(counter[epoch_ends + 1] <= counter[epoch_ends])
    return bool(2 * restarts > len(epoch_ends))


def _relaunches(counter: Floats, epoch: Floats) -> Ints:
    """Return the indices at which a job that died within an epoch begins that epoch again.

    A counter that restarts within most epochs shows a second pass over the data instead, and gives no indices.
    """
    restarts = (
        np.flatnonzero((epoch[1:] == epoch[:-1]) & (counter[1:] < counter[:-1]) & (counter[1:] <= counter[0])) + 1
    )
    return restarts if 2 * len(restarts) <= np.count_nonzero(epoch[1:] > epoch[:-1]) else restarts[:0]


def _add_epoch_offsets(counter: Floats, epoch: Floats, relaunches: Ints) -> Floats:
    """Offset each epoch's counter by the last count of the previous epoch.

    An offset depends only on earlier entries, so steps do not change as the log grows. `relaunches` are the indices at
    which an epoch is begun again.
    """
    epoch = epoch[np.maximum(last_true_index(~np.isnan(epoch)), np.argmax(~np.isnan(epoch)))]
    starts = np.union1d(stretch_starts(epoch), relaunches)
    valid = np.where((counter >= 0) & (counter <= _LARGEST_STEP) & (counter == np.floor(counter)), counter, np.nan)
    lengths = np.nan_to_num(np.fmax.reduceat(valid, starts)).tolist()
    from_zero = np.logical_or.accumulate(np.fmin.reduceat(valid, starts) == 0).tolist()
    offsets, reached = [], 0.0
    begun: list[tuple[float, float]] = []
    for number, length, zero in zip(epoch[starts].tolist(), lengths, from_zero, strict=True):
        offset = reached + zero if begun else 0.0
        # An epoch that is trained again gets the steps that it had before.
        while begun and begun[-1][0] >= number:
            offset = begun.pop()[1]
        begun.append((number, offset))
        offsets.append(offset)
        reached = offset + length
    return np.where(np.isnan(valid), counter, counter + np.repeat(offsets, np.diff(starts, append=len(epoch))))


def _can_epochs_be_steps(table: LogTable, epoch: Floats) -> bool:
    """Return whether the epochs can be the steps: they are whole, and at most half have several differing rows."""
    if (epoch > np.floor(epoch)).any():
        return False
    main = table.main_series()
    epochs = take_rows(epoch, main.rows)
    if np.isnan(epochs).all():
        return False
    if not (epochs[1:] == epochs[:-1]).any():
        return True
    is_new_row = np.concatenate(([True], (epochs[1:] != epochs[:-1]) | ~same(main.values[1:], main.values[:-1])))
    sizes = np.add.reduceat(is_new_row.astype(np.int64), stretch_starts(epochs))
    # The last epoch may have only just begun.
    sizes = sizes[:-1] if len(sizes) > 1 and sizes[-2] > 2 else sizes
    return bool(2 * np.count_nonzero(sizes > 1) <= len(sizes))


def _row_numbers(table: LogTable, log: Log) -> Ints:
    """Number the entries from 1, and from 1 again where the epochs start over or the writer declares a new attempt."""
    numbers = np.arange(1, len(table) + 1)
    restarts = np.flatnonzero(np.isin(table.entry, [entry for entry, _ in log.purges])) if log.purges else numbers[:0]
    if table.epoch is not None:
        rows = table.main_series().rows
        epochs = take_rows(table.epoch, rows)
        # A training with other data or another batch size has its first entry at another fraction of an epoch.
        near_start = epochs[1:] <= epochs[0] + 0.1 * (epochs[:-1] - epochs[0])
        restarts = np.union1d(restarts, rows[1:][near_start & (epochs[:-1] > epochs[0])])
    return numbers - np.maximum(last_true_index(mask_of(restarts, len(table))), 0) if len(restarts) else numbers
