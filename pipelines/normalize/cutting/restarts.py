"""Cut a log into segments where its step goes back. The linker decides whether the next segment is a resume.

The leading key is the training key that is logged most often. Where its step goes back, a segment ends for all keys.
Any other key may lag, be evaluated again or count in its own unit, so a fall in its step affects only that key.
A resume that the writer itself declares, by withdrawing points or within a saved state, stays in one segment.
"""

import numpy as np

from runlake.pipelines.extract.log import Log, Series
from runlake.pipelines.model.arrays import Ints, Mask, fall_indices, last_true_index, mask_of, rises, same, take_rows
from runlake.pipelines.model.training import Beginning, Curve
from runlake.pipelines.normalize.cutting.epoch_counters import count_on_through_epochs
from runlake.pipelines.normalize.log_table import LogTable

_NEVER = np.int64(np.iinfo(np.int64).max)


def cut_at_restarts(table: LogTable, log: Log) -> list[tuple[Beginning, LogTable]]:
    """Cut a table into segments, oldest first, and return each with the way in which it begins.

    The tables also get `attempt` and `abandoned`, which record the resumes that the writer declares within a segment.
    """
    if (unsorted := _unsorted_series(table)) and table.epoch is None:
        count_on_through_epochs(table, log)
    conflicts = any(_has_conflicts(table.step[series.rows], series) for series in unsorted)
    if not conflicts and not log.purges:
        return [("log", table)]
    purged_at, purged_from = np.array(log.purges, np.int64).reshape(-1, 2).T
    purged_at = np.searchsorted(table.entry, purged_at)
    lead = _leading_rows(table, purged_at)
    steps = table.step[lead]
    falls = (
        np.union1d(_restart_falls(steps), _repeated_first_steps(table, lead, log))
        if conflicts
        else np.empty(0, np.int64)
    )
    starts = _attempt_starts(table, lead, falls, purged_at)

    lowest = np.minimum.accumulate(steps)
    led_before = np.searchsorted(lead, purged_at)
    purges_all = (led_before > 0) & (purged_from <= lowest[led_before - 1])
    # A saved state holds one training, and a purge of only some points declares a resume. Neither is cut.
    unexplained = falls[:0] if log.cumulative else np.flatnonzero(~np.isin(falls, led_before[~purges_all]))
    declared = purged_at[:0] if log.cumulative else purged_at[purges_all]
    # Where a file opens by withdrawing everything, the fall of its first step is no second cut.
    restarts = np.union1d(starts[unexplained][~np.isin(falls[unexplained], led_before[purges_all])], declared)
    training = _count_starts(restarts, len(table))

    table.attempt = _count_starts(np.concatenate((starts, purged_at)), len(table))
    table.abandoned = _comparable_steps(table, lead) >= _cut_steps(starts, steps[falls], training)
    table.abandoned |= table.step >= _cut_steps(purged_at, purged_from, training)
    if not training[-1]:
        return [("log", table)]
    beginnings: list[Beginning] = ["new training" if each else "step back" for each in np.isin(restarts, declared)]
    return [(beginnings[number - 1] if number else "log", part) for number, part in table.parts(training).items()]


def _repeated_first_steps(table: LogTable, lead: Ints, log: Log) -> Ints:
    """Return the indices in `lead` at which a new file repeats the first step, after a launch that logged only that.

    `lead` is the result of `_leading_rows`.
    """
    if log.entry_files is None:
        return lead[:0]
    steps, files = table.step[lead], log.entry_files[1][table.entry[lead]]
    return np.flatnonzero((steps[1:] == steps[0]) & (steps[:-1] == steps[0]) & (files[1:] != files[:-1])) + 1


def final_and_replaced(curve: Curve, attempt: Ints | None, abandoned: Mask | None) -> tuple[Curve, Curve]:
    """Divide one key's points, given in the order in which they were logged, into the final and the replaced ones.

    The last value at a step is final, unless a resume abandoned it. `attempt` and `abandoned` are as in `LogTable`.
    """
    kept = np.arange(len(curve)) if abandoned is None else np.flatnonzero(~abandoned)
    if attempt is not None and len(kept):
        # A key in another unit resumes at a step of its own.
        steps = curve.step[kept]
        falls = np.flatnonzero((np.diff(steps) < 0) & (np.diff(attempt[kept]) > 0)) + 1
        kept = kept[steps < _cut_steps(falls, steps[falls], np.zeros(len(steps), np.int64))]
    kept = kept[np.argsort(curve.step[kept], kind="stable")]
    kept = kept[_differs_from_previous(curve, kept)]
    live = kept[np.diff(curve.step[kept], append=-1) != 0]
    return curve[live], curve[_replaced_indices(curve, live)]


def _replaced_indices(curve: Curve, live: Ints) -> Ints:
    """Return the indices of the points that are not `live`, sorted by step, without duplicates of any other point."""
    is_live = mask_of(live, len(curve))
    compared = np.flatnonzero(np.isin(curve.step, curve.step[~is_live]))
    order = compared[np.lexsort((~is_live[compared], curve.value[compared], curve.step[compared]))]
    replaced = np.sort(order[_differs_from_previous(curve, order) & ~is_live[order]])
    return replaced[np.argsort(curve.step[replaced], kind="stable")]


def _differs_from_previous(curve: Curve, order: Ints) -> Mask:
    """Mark the points, taken in `order`, that differ from the previous one in step or value."""
    step, value = curve.step[order], curve.value[order]
    differs = np.ones(len(order), np.bool_)
    differs[1:] = (step[1:] != step[:-1]) | ~same(value[1:], value[:-1])
    return differs


def _unsorted_series(table: LogTable) -> list[Series]:
    """Return the series whose steps are not strictly increasing."""
    unsorted = {id(rows) for rows in table.row_sets() if not rises(take_rows(table.step, rows))}
    return [series for series in table.series if id(series.rows) in unsorted]


def _has_conflicts(steps: Ints, series: Series) -> bool:
    """Return whether the series has two different values at one step."""
    order = np.argsort(steps, kind="stable")
    values = series.values[order]
    return bool(((np.diff(steps[order]) == 0) & ~same(values[1:], values[:-1])).any())


def _leading_rows(table: LogTable, purged_at: Ints) -> Ints:
    """Return the rows of the leading key, plus those of a substitute for each attempt that lacks that key.

    The leading key is the training key that is logged most often. `purged_at` are the entries before which the writer
    withdrew points.
    """
    training = {id(series.rows): series.rows for series in table.series if series.split == "train"}
    moves = [(np.count_nonzero(np.diff(table.step[rows])), rows) for rows in training.values()]
    if not any(count for count, _ in moves):
        moves = [(np.count_nonzero(np.diff(table.step[rows])), rows) for rows in table.row_sets()]
    moves.sort(key=lambda item: -item[0])
    leaders = [moves[0][1]]
    first, last = leaders[0][0], leaders[0][-1]
    # Where the script changed between attempts, another key leads the part of the log that the first is absent from.
    crossed = _crossed_by_a_fall(table) | mask_of(purged_at, len(table) + 1)[:-1]
    for count, rows in moves[1:]:
        if count and ((rows[0] > last and crossed[rows[0]]) or (rows[-1] < first and crossed[first])):
            leaders.append(rows)
            first, last = min(first, rows[0]), max(last, rows[-1])
    for early in (rows[rows < first] for rows in table.row_sets()) if crossed[first] else ():
        # Earlier trainings printed only evaluations, and went through epochs of their own.
        if table.epoch is not None and len(early) and table.epoch[early[-1]] > table.epoch[[first, early[0]]].max():
            leaders.append(early)
            break
    return np.sort(np.concatenate(leaders))


def _crossed_by_a_fall(table: LogTable) -> Mask:
    """Mark the entries at which some key's step falls, and those since that key's previous point."""
    change = np.zeros(len(table) + 1, np.int64)
    for rows in table.row_sets():
        falls = np.flatnonzero(np.diff(table.step[rows]) < 0)
        change[rows[falls] + 1] += 1
        change[rows[falls + 1] + 1] -= 1
    return np.cumsum(change[:-1]) > 0


def _restart_falls(steps: Ints) -> Ints:
    """Return the indices at which the step goes back, or none if the rows are merely out of order.

    A table that was sorted by another column, or shuffled, has far more falls than repeated steps.
    """
    falls = fall_indices(steps)
    repeats = np.count_nonzero(np.diff(np.sort(steps)) == 0)
    return falls if len(falls) <= 2 * repeats + 2 else falls[:0]


def _attempt_starts(table: LogTable, lead: Ints, falls: Ints, purged_at: Ints) -> Ints:
    """Return the first entry of the attempt that each of the leading key's `falls` belongs to.

    That can be before the fall, as when an attempt opens with an evaluation. `lead` and `purged_at` are as in
    `_leading_rows`, and `falls` are indices into `lead`.
    """
    if not len(falls):
        return falls
    step, reached, fallen = table.step, _leading_steps(table, lead), lead[falls]
    attempt = _count_starts(fallen, len(table))
    goes_back, advances = np.zeros(len(table), np.bool_), np.zeros(len(table), np.bool_)
    for rows in table.row_sets():
        moves, later = np.diff(step[rows]), rows[1:]
        # A rarely logged key falls at its first point in a new attempt, which can be long after the attempt's start.
        is_evidence = (np.diff(attempt[rows]) == 0) | (step[later] > 2 * reached[later])
        goes_back[later[(moves < 0) & is_evidence]] = True
        advances[later[moves > 0]] = True
    next_start = step[fallen[np.minimum(attempt, len(fallen) - 1)]]
    opens = (goes_back | (~advances & ((step == 0) | (step == next_start)))) & (step != reached)
    opens |= mask_of(np.concatenate((fallen, purged_at)), len(table) + 1)[:-1]
    openings = np.flatnonzero(opens)
    return openings[np.searchsorted(openings, lead[falls - 1], side="right")]


def _leading_steps(table: LogTable, lead: Ints) -> Ints:
    """Return, for each entry, the step that the leading key had last logged, or 0. `lead` are that key's rows."""
    previous = last_true_index(mask_of(lead, len(table)))
    return np.where(previous >= 0, table.step[previous], 0)


def _count_starts(starts: Ints, entries: int) -> Ints:
    """Return, for each entry, how many distinct `starts` are at or before it."""
    return np.cumsum(mask_of(starts, entries + 1)[:-1])


def _comparable_steps(table: LogTable, lead: Ints) -> Ints:
    """Return each entry's step, or the leading key's step for an entry that is ahead and so counts in another unit."""
    reached = _leading_steps(table, lead)
    following = table.step[lead[np.minimum(_count_starts(lead, len(table)), len(lead) - 1)]]
    return np.where(table.step <= np.maximum(reached, following), table.step, reached)


def _cut_steps(starts: Ints, steps: Ints, training: Ints) -> Ints:
    """Return, for each entry, the lowest step that a later attempt of its training went back to, or `_NEVER`.

    Attempt `i` begins at the entry `starts[i]` with the step `steps[i]`. `training` numbers each entry's training.
    """
    entries = len(training)
    if not len(starts):
        return np.broadcast_to(_NEVER, entries)
    order = np.argsort(starts, kind="stable")
    starts, steps = starts[order], steps[order]
    owners = training[np.minimum(starts, entries - 1)].tolist()
    lowest = steps.tolist()
    for index in reversed(range(len(lowest) - 1)):
        if owners[index] == owners[index + 1]:
            lowest[index] = min(lowest[index], lowest[index + 1])
    following = np.searchsorted(starts, np.arange(entries), side="right")
    return np.where(np.array([*owners, -1])[following] == training, np.array([*lowest, _NEVER])[following], _NEVER)
