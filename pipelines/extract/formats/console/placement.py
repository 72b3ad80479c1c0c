"""Gives each line without a counter the counters of the nearest line above or below, whichever the file's order
implies.
"""

import numpy as np

from runlake.pipelines.extract.detection.named_curves import has_trend
from runlake.pipelines.extract.formats.console import turns, words
from runlake.pipelines.extract.formats.console.meaning import COUNTERS
from runlake.pipelines.extract.formats.console.nesting import INNER, closing_rows
from runlake.pipelines.extract.formats.console.rows import LineTable, RowGroup, above, below, values_at
from runlake.pipelines.model.arrays import Ints, Mask, change_mask
from runlake.pipelines.model.vocabulary import SPLITS, is_loss

_INHERITED = ("epoch", "step", "batch", "cycle", "epoch_total", "batch_total", *words.GROUPS)
_LEAST_UNKNOWN = 3
_LEAST_UNCOUNTED = 5
_EARLY = "the line comes before any counter"


def place_uncounted(table: LineTable) -> None:
    groups = table.where(lambda meaning: meaning.keys and not meaning.counters)
    if not table.has(*COUNTERS).any():
        _keep_in_order(table, groups)
    elif groups:
        placer = _Placer(table, groups)
        for group in sorted(groups, key=lambda group: (-len(group.rows), not group.meaning.has_training_loss)):
            placer.place(group)


def shared_entries(table: LineTable, entries: Ints) -> Ints:
    """Return the rows that start a log entry, merging lines that take turns in a file without counters.

    For example, each `val loss` line joins the entry of the `train loss` line above it. If the lines do not take turns,
    return `entries`, the rows that start an entry without merging.
    """
    groups = table.where(lambda meaning: meaning.keys)
    keys = [key for group in groups for key in group.meaning.keys]
    if len(groups) < 2 or len(set(keys)) < len(keys) or table.has(*COUNTERS).any():
        return entries
    first = min(groups, key=lambda group: group.rows[0]).rows
    return first if all(change_mask(above(first, group.rows)).all() for group in groups) else entries


class _Placer:
    """Assigns the lines without counters to places.

    A place is a stretch of the file in which no counter changes. It can hold one value for each key.
    """

    def __init__(self, table: LineTable, uncounted: list[RowGroup]) -> None:
        self._table = table
        self._marks = marks = np.flatnonzero(table.has(*COUNTERS))
        self._place = _places(table, marks)
        self._inner = table.has(*INNER)
        self._restores = np.flatnonzero(table.mask(table.where(lambda meaning: meaning.remark == "restores")))
        self._losses = len(table.where(lambda meaning: meaning.has_training_loss))
        self._batch_counts: set[int] = set()
        """The number of lines of each template that was read as one for each uncounted batch."""
        self._taken: dict[str, list[Ints]] = {}
        """For each key, the rows that give it."""
        for group in table.where(lambda meaning: meaning.counters):
            self._note_taken(group)

        outer = table.axes[next(axis for axis in COUNTERS if table.has(axis).any())]
        own = marks[~np.isnan(outer[marks])]
        self._between_trainings = [-1, self._place[-1], *self._place[own[:-1][np.diff(outer[own]) < 0]]]

        scored = [group for group in uncounted if group.rows[0] < marks[0] and group.meaning.scores]
        early = [group for group in scored if group.varies or any(map(words.split_word, group.meaning.scores))]
        leads = any(
            group.meaning.has_training_loss and _takes_counter_below(table, group, marks, False) for group in early
        )
        self._leading = [group for group in early if _takes_counter_below(table, group, marks, leads)]
        self._with_baseline = [
            group for group in early if group not in self._leading and _has_baseline_step(table, group, marks)
        ]

    def place(self, group: RowGroup) -> None:
        table = self._table
        source = (below if group in self._leading else above)(self._marks, group.rows)
        if source[-1] < 0 and len(source) > 2 and table.has("step")[self._marks[-1]]:
            # The last evaluation has no step below it. It is at the last step, if one was due there.
            steps = values_at(table.axes["step"], np.append(source[-3:-1], self._marks[-1]))
            source[-1] = self._marks[-1] if steps[2] - steps[1] == steps[1] - steps[0] else -1
        places = np.where(source >= 0, self._place[source], -1)
        if self._is_closing_score(group, places):
            group.split = "summary"
        elif reason := self._reason_to_leave(group, places):
            table.set_aside(group, reason)
            return
        for axis in table.axes.keys() & _INHERITED:
            table.axes[axis][group.rows] = values_at(table.axes[axis], source)
        if group in self._with_baseline:
            table.axes["step"][group.rows[source < 0]] = places[source < 0] = 0

        of_best_model = (above(self._restores, group.rows) > source) & group.meaning.is_held_out
        again = ~change_mask(places) & ~of_best_model
        repeats = again.any() and not _echoes(group, again)
        is_beside_batches = len(group.rows) in self._batch_counts and not group.meaning.is_held_out
        if repeats and not is_beside_batches and (parts := turns.separate(table, group, places)):
            self._leading += parts if group in self._leading else []
            for part in parts:
                self.place(part)
            return
        if repeats and 2 * len(np.unique(places[again])) > len(np.unique(places)):
            # The only training loss, printed many times an epoch, is that of batches that the line does not count.
            # So is one beside the mean of a single epoch, which makes no curve.
            is_only_curve = self._losses == 1 or self._place[self._marks[-1]] == 1
            is_batch = group.meaning.has_training_loss and is_only_curve and not self._inner.any()
            if not (is_batch or is_beside_batches):
                table.set_aside(group, "the line is printed several times for one step")
                return
            self._batch_counts.add(len(group.rows))
            again[:] = False
        elif repeats and group.meaning.is_held_out:
            # One more evaluation after the last step is that of the final or the best model.
            is_last = np.append(change_mask(places)[1:], True) & np.isin(places, self._between_trainings)
            is_new = np.append(False, (np.diff(group.values) != 0).any(axis=0))
            of_best_model |= again & is_last & is_new
            again &= ~of_best_model
        # Below its batches, a training's value is the epoch's mean, which gets a name of its own.
        if group.meaning.form == "result" and group.split:
            return
        self._spread_label(group, places)
        if not group.split and (group.meaning.is_held_out or not self._inner[source[source >= 0]].any()):
            # A validation prints its `time` as the training does.
            compared_keys = (
                group.meaning.scores if group.meaning.is_held_out and group.meaning.scores else group.meaning.keys
            )
            for rows in (rows for key in compared_keys for rows in self._taken.get(key, ())):
                again |= np.isin(places, self._place[rows]) & ~of_best_model

        self._place[group.rows], placed = places, places >= 0
        table.set_aside(group, _EARLY, ~placed)
        table.set_aside(group, "another line gives its metrics at that step", again[placed])
        if (final := of_best_model[placed & ~again]).any():
            table.split_off(group, final).split = "summary"
        self._note_taken(group)

    def _spread_label(self, group: RowGroup, places: Ints) -> None:
        """Extend a label such as the `ema` of `ema val_loss: 0.5 val_acc: 0.9` to all the line's keys.

        This is done only if another line gives the unlabelled first key at the same place.
        """
        label, _, first = group.meaning.keys[0].rpartition(" ")
        taken = (np.isin(places, self._place[rows]).any() for rows in self._taken.get(first, ()))
        if label and not words.split_word(label) and any(taken):
            group.rename(lambda key: key if key.startswith(f"{label} ") else f"{label} {key}")

    def _note_taken(self, group: RowGroup) -> None:
        for key in group.meaning.keys:
            self._taken.setdefault(key, []).append(group.rows)

    def _is_closing_score(self, group: RowGroup, places: Ints) -> bool:
        """Return whether the group's scores name no split and are printed only at the end of a training.

        `places` has the place of each of the group's rows.
        """
        if not (scores := group.meaning.scores) or any(map(words.split_word, scores)):
            return False
        is_rare = 2 * len(group.rows) <= self._place[self._marks[-1]]
        return bool(is_rare and places.min() >= 0 and np.isin(places, self._between_trainings).all())

    def _reason_to_leave(self, group: RowGroup, places: Ints) -> str:
        meaning, count = group.meaning, len(np.unique(places[places >= 0]))
        if not count:
            return _EARLY
        if meaning.scores or meaning.form == "pattern":
            is_clear = any(map(words.split_word, meaning.scores)) or meaning.form in ("result", "pattern")
            is_sure = is_clear or count > 1 or self._place[self._marks[-1]] == 1
            return "" if is_sure else "the line is printed once, and names no split"
        if np.isin(places, self._between_trainings).all():
            return "the line holds settings"
        if any(map(words.is_setting, meaning.keys)):
            return "" if count > 1 and (group.varies or places[0] >= 0) else "the line holds settings"
        is_sure = count >= _LEAST_UNKNOWN and group.varies and np.isin(places, self._between_trainings).mean() <= 0.5
        return "" if is_sure else "the line has no counter and no known metric"


def _places(table: LineTable, marks: Ints) -> Ints:
    """Return a place number for each row, which rises whenever any counter changes.

    `marks` are the rows with a counter.
    """
    moved = np.zeros(len(table), np.bool_)
    for axis in table.axes.keys() & {*COUNTERS, *words.GROUPS}:
        own = marks[~np.isnan(table.axes[axis][marks])]
        moved[own[change_mask(table.axes[axis][own])]] = True
    return np.cumsum(moved)


def _takes_counter_below(table: LineTable, group: RowGroup, marks: Ints, training_leads: bool) -> bool:
    """Return whether a group that first appears before any counter takes the counter below each of its lines.

    If not, its lines take the counter above, and the first line is an evaluation before training. `marks` are the rows
    with a counter. `training_leads` says that the lines with the training loss take the counter below them.
    """
    following = below(marks, group.rows)
    if len(group.rows) < 2 or len(np.unique(following)) < 2:
        return False
    if np.array_equal(following, marks):
        return True  # Each line has a counter of its own below it, whereas the first has none above.
    if group.meaning.is_held_out and table.has("step")[marks[0]] and not table.has("epoch").any():
        # Evaluations come at round steps.
        sides = (values_at(table.axes["step"], side(marks, group.rows)) for side in (above, below))
        before, after = (np.gcd.reduce(steps[steps < 2**53].astype(np.int64)) for steps in sides)
        return bool(after > before)
    closes = closing_rows(table)[marks[0]] and not table.has(*INNER)[marks[0]]
    if group.meaning.has_training_loss or training_leads:
        return bool(closes or (following[-1] >= 0 and table.lines[marks[-1]] >= table.lines[-1]))
    return bool(closes and following[-1] >= 0)


def _has_baseline_step(table: LineTable, group: RowGroup, marks: Ints) -> bool:
    """Return whether an evaluation before the first step is sure to be at step 0.

    `marks` are the rows with a counter.
    """
    return group.meaning.is_held_out and not table.has("epoch").any() and table.axis("step")[marks[0]] == 1


def _echoes(group: RowGroup, again: Mask) -> bool:
    """Return whether the rows marked `again` only repeat the values before them, as with two log handlers."""
    return bool((group.values[:, 1:] == group.values[:, :-1])[:, again[1:]].all())


def _is_of_training(key: str) -> bool:
    """Return whether the key is a loss or a short training metric's name, unlike the prose `training from score`."""
    return is_loss(key) or (SPLITS.get(words.split_word(key) or "") == "train" and len(key.split()) < 3)


def _evaluates_in_turn(groups: list[RowGroup]) -> bool:
    """Return whether validation and test lines alternate while a score has a trend, which implies a training."""
    scored = [group for group in groups if group.meaning.scores and len(group.rows) >= _LEAST_UNCOUNTED]
    tests = [group for group in scored if all(map(words.is_test, group.meaning.scores))]
    return any(
        change_mask(above(group.rows, test.rows)).all() and any(has_trend(values.tolist()) for values in group.values)
        for group in scored
        if group.meaning.is_held_out and group not in tests
        for test in tests[:1]
    )


def _keep_in_order(table: LineTable, groups: list[RowGroup]) -> None:
    """Keep the scored lines of a file without counters if they show a training, and set the rest aside."""
    # Evaluations alone show no training, unless a progress bar goes on between them.
    trains = _evaluates_in_turn(groups) or any(
        len(group.rows) >= _LEAST_UNCOUNTED
        and group.varies
        and group.meaning.remark != "incidental"
        and (not group.meaning.is_held_out or (table.has("done").any() and not group.meaning.is_bar))
        and any(map(_is_of_training, group.meaning.scores))
        for group in groups
    )
    for group in groups:
        if not (trains and group.meaning.scores) and group.meaning.form != "pattern":
            table.set_aside(group, "the file has no counter")
