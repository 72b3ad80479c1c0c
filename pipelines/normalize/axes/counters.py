"""Choose a log's step and epoch columns."""

from typing import Literal

import numpy as np

from runlake.pipelines.extract.errors import Unreadable
from runlake.pipelines.extract.log import Log, Series
from runlake.pipelines.model.arrays import Floats, rises, stretch_starts, take_rows, to_dense
from runlake.pipelines.model.behaviour import is_nested_counter
from runlake.pipelines.model.vocabulary import ColumnKind, is_axis, is_metric, is_progress, role, snake, split_in
from runlake.pipelines.normalize.log_table import LogTable

Counting = Literal["marked", "step", "batch", "none"]
"""Where the steps come from: the format's own field, a step column, a batch column, or none of these."""


def take_counters(log: Log, numbers: list[Series], table: LogTable) -> Counting:
    """Move the step and epoch columns from `numbers` to `table`, and return where the steps come from.

    Counters that are not chosen stay in `numbers`, and become metrics.
    """
    step = None
    if log.file.settings.step is not None and log.has_free_columns:
        key = key_named_by_setting("step", log.file.settings.step, [column.key for column in numbers])
        step = next(column for column in numbers if column.key == key)
    chose_epoch = step is not None and role(step.key).kind == "epoch"
    epoch = step if chose_epoch else _best_column(numbers, "epoch")
    if epoch is not None:
        table.epoch = _take_axis(numbers, epoch, log.entries)
    if chose_epoch:
        return "none"
    if step is None and log.step is not None:
        table.step = log.step
        numbers[:] = [column for column in numbers if not _repeats_step(column, log)]
        return "marked"
    if (cycle := _best_column(numbers, "cycle")) is not None:
        table.cycle = to_dense(cycle.rows, cycle.values, log.entries)
    counters = [item for item in numbers if role(item.key).kind and not _is_a_size(item, table)]
    # If another column can serve as the counter, a column of fractions is a step size or a score.
    if epoch is not None or sum(is_axis(item.key) for item in counters) != 1:
        counters = [item for item in counters if not _is_fractional(item)]
    if epoch is not None:
        counters = [item for item in counters if not (item.key == "steps" and (item.values == -1).all())]
    # `total_steps` is the planned total in most logs, and the count so far in some.
    step = (
        step
        or _best_column(counters, "step")
        or _best_column(list(filter(is_running_total, counters)), "planned_steps")
    )
    counter = step or (_best_column(counters, "batch") if epoch is not None else None)
    if counter is None and epoch is None and cycle is not None and _can_cycles_be_steps(cycle, numbers):
        step = counter = cycle
        table.cycle = None
    if counter is None and table.epoch is not None:
        step = counter = _unnamed_counter(numbers, table.epoch)
    if counter is None:
        return "none"
    table.counter = _take_axis(numbers, counter, log.entries)
    if counter.key == "steps" and table.epoch is not None:
        table.counter = _with_epoch_ends(table.counter, table.epoch, log)
    return "batch" if step is None else "step"


def _unnamed_counter(numbers: list[Series], epoch: Floats) -> Series | None:
    """Find a column that counts up through several rows of each whole epoch, whatever its name, or return None."""
    if (epoch != np.floor(epoch)).any():
        return None
    candidates = (
        each for each in numbers if len(each.rows) == len(epoch) and not (is_progress(each.key) or is_metric(each.key))
    )
    return next((each for each in candidates if rises(each.values) and is_nested_counter(each.values, epoch)), None)


def key_named_by_setting(setting: str, name: str, keys: list[str]) -> str:
    """Return the key that `name` refers to, exactly or else in snake case. Raise `Unreadable` if there is none.

    `name` is the value of the setting `step` or `group`, and `setting` says which, for the error message.
    """
    for key in (*(key for key in keys if key == name), *(key for key in keys if snake(key) == snake(name))):
        return key
    shown = ", ".join(keys[:20]) + (", ..." if len(keys) > 20 else "")
    raise Unreadable(
        f"the setting `{setting} = {name!r}` names none of its columns ({shown}). "
        "Correct it in runlake.toml, or narrow its glob."
    )


def is_running_total(column: Series) -> bool:
    """Return whether a column is named like a planned total, such as `total_steps`, but changes in most rows."""
    if role(column.key).kind not in ("planned_steps", "planned_epochs"):
        return False
    return 2 * (len(stretch_starts(column.values)) - 1) >= len(column.values)


def _with_epoch_ends(steps: Floats, epoch: Floats, log: Log) -> Floats:
    """Replace each step of -1 with the preceding step plus one, within an epoch.

    Sentence Transformers' evaluators write `steps` of -1 at the end of an epoch, whose length is not logged.
    """
    ends = np.flatnonzero((steps[1:] == -1) & (steps[:-1] >= 0) & (epoch[1:] == epoch[:-1])) + 1
    if len(ends):
        log.file.repaired("epoch ends placed after the preceding step")
        steps = steps.copy()
        steps[ends] = steps[ends - 1] + 1
    return steps


def _is_fractional(column: Series) -> bool:
    first = column.values[:100]
    return bool(2 * np.count_nonzero(first > np.floor(first)) > len(first))


def _can_cycles_be_steps(cycle: Series, numbers: list[Series]) -> bool:
    """Return whether the episodes or rounds in `cycle` can be the steps: every row has one, and most rows count up."""
    if len(cycle.rows) < max(len(column.rows) for column in numbers) or (cycle.values != np.floor(cycle.values)).any():
        return False
    moves = np.diff(cycle.values)
    return bool(cycle.values.min() >= 0 and 4 * np.count_nonzero(moves > 0) >= 3 * len(moves))


def _is_a_size(column: Series, table: LogTable) -> bool:
    """Return whether a column such as `steps` or `batch` holds the size of each epoch or episode, and is no counter."""
    outer = table.cycle if table.epoch is None else table.epoch
    if outer is None or len(column.rows) < 2 or rises(column.values):
        return False
    outer_moves = np.diff(take_rows(outer, column.rows))
    if not outer_moves.all():
        return False
    # A resume takes the epoch back along with the step.
    stalls = np.count_nonzero((outer_moves >= 1) & (np.diff(column.values) <= 0))
    # Episodes get longer as an agent learns, so for them a single stall is enough evidence.
    return bool(stalls > 0 if table.epoch is None else 4 * stalls >= len(outer_moves))


def _best_column(numbers: list[Series], kind: ColumnKind) -> Series | None:
    """Return the best column of this kind, preferring one that is dense, changes and has a well-known name.

    Return None if no column is of this kind.
    """
    candidates = [column for column in numbers if role(column.label).kind == kind]
    if len(candidates) < 2:
        return candidates[0] if candidates else None
    fullest = max(len(column.rows) for column in candidates)

    def rank(column: Series) -> tuple[bool, bool, int, bool, int]:
        stands_still = len(column.rows) > 2 and column.values.min() == column.values.max()
        sparse, for_evaluation = 2 * len(column.rows) <= fullest, split_in(column.key) in ("eval", "test")
        return sparse, stands_still, role(column.label).rank, for_evaluation, len(column.key)

    return min(candidates, key=rank)


def _take_axis(numbers: list[Series], chosen: Series, entries: int) -> Floats:
    """Remove `chosen` from `numbers`, and return its value for each entry, with NaN where it has none.

    Any column with the same role that never contradicts it, such as `val_step` beside `step`, is merged into it.
    """
    values = to_dense(chosen.rows, chosen.values, entries)
    kept = []
    for column in numbers:
        if column is chosen:
            continue
        if role(chosen.key).kind and role(column.key) == role(chosen.key):
            known = values[column.rows]
            if (np.isnan(known) | (known == column.values)).all():
                values = values.copy()
                values[column.rows] = column.values
                continue
        kept.append(column)
    numbers[:] = kept
    return values


def _repeats_step(column: Series, log: Log) -> bool:
    """Return whether a column only duplicates `log.step`, the format's own field for the step."""
    if role(column.key).kind != "step" or log.step is None:
        return False
    return np.array_equal(column.values, take_rows(log.step, column.rows))
