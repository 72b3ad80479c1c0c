"""Separates the series that share one template, such as a training and a validation that use the same `print`."""

import re

import numpy as np

from runlake.pipelines.extract.formats.console import words
from runlake.pipelines.extract.formats.console.rows import LineTable, RowGroup
from runlake.pipelines.model.arrays import Ints, Mask, change_mask, last_true_index, stretch_starts
from runlake.pipelines.model.behaviour import is_interleaved
from runlake.pipelines.model.doubts import Doubt
from runlake.pipelines.model.vocabulary import is_loss, names_a_part

_MOST_TURNS = 12
_FEW_TURNS = 3
_REGULAR_SHARE = 0.8


def separate_counted(table: LineTable) -> None:
    """Separate the series among the lines that have counters of their own."""
    for group in table.where(lambda meaning: meaning.scores and meaning.counters and meaning.form in ("text", "dict")):
        if group.meaning.writer or group.meaning.remark == "incidental":
            continue
        moved = np.zeros(len(group.rows), np.bool_)
        for axis in (*group.meaning.counters, *(axis for axis in group.meaning.axes if axis in words.GROUPS)):
            moved |= change_mask(table.axes[axis][group.rows])
        if moved.all() or not separate(table, group, np.cumsum(moved)):
            _separate_passes(table, group)


def separate(table: LineTable, group: RowGroup, places: Ints) -> list[RowGroup]:
    """Split a group whose lines come in a fixed number at each place into one group for each turn.

    `places` numbers the step of each row. Return the new groups, or `[]` if the lines are one series. Lines with a
    training loss or a counter are split only if their words differ, or their values clearly alternate.
    """
    sizes = np.diff(stretch_starts(places), append=len(places))
    count = int(np.bincount(sizes).argmax())
    whole = sizes[:-1] if len(sizes) > 2 else sizes
    if group.meaning.is_held_out and sizes.max() <= _FEW_TURNS and np.count_nonzero(sizes > 1) > _FEW_TURNS:
        count = int(sizes.max())  # The trainings in one file may each have another number of test sets.
    elif not 1 < count <= _MOST_TURNS or len(sizes) < 2 or np.mean(whole == count) < _REGULAR_SHARE:
        return []
    turn = np.arange(len(places)) - last_true_index(change_mask(places))
    labels = _labels(table, group, count) if sizes[0] == count else []
    scores = group.values[[key in group.meaning.scores for key in group.meaning.keys]]
    if not len(scores) or (scores[:, 1:] == scores[:, :-1])[:, turn[1:] > 0].all():
        return []
    # Many losses for one step are those of its batches.
    has_loss = any(map(is_loss, group.meaning.keys))
    if not labels and count > _FEW_TURNS and has_loss:
        return []
    must_alternate = group.meaning.has_training_loss or group.meaning.counters
    if must_alternate and not labels and not is_interleaved(scores[0][np.repeat(sizes == count, sizes)], count):
        return []
    if labels and group.meaning.has_training_loss and not any(map(names_a_part, labels)):
        message = f"Lines about {' and '.join(labels[:3])} take turns. They load as one run, and may be several."
        table.doubts.append(Doubt("several_runs", message, {}, _example(group), len(group.rows)))
    # Of many scores, such as those of each class, none stands for the whole.
    is_first_plain = count == 2 or (count <= _FEW_TURNS and (group.meaning.is_held_out or has_loss))
    parts = []
    for index in reversed(range(count)):
        part = table.split_off(group, turn >= index)
        turn = turn[turn < index]
        if labels:
            part.rename(f"{labels[index]} ".__add__)
        elif index and count == 2:
            _name_second(table, part)
        elif index or not is_first_plain:
            part.rename(lambda key, number=index + 1: f"{key}_{number}")  # type: ignore[misc]
        parts.append(part)
    return parts[::-1]


def _separate_passes(table: LineTable, group: RowGroup) -> None:
    """Split off each epoch's second pass as the validation, if most epochs count their batches twice."""
    inner = next((axis for axis in ("step", "batch", "count") if axis in group.meaning.axes), None)
    if inner is None or "epoch" not in group.meaning.axes or not group.meaning.has_training_loss:
        return
    opens, batches = change_mask(table.axes["epoch"][group.rows]), table.axes[inner][group.rows]
    restarts: Mask = np.append(False, 2 * batches[1:] < batches[:-1]) & ~opens
    epochs = int(np.count_nonzero(opens))
    if epochs > 1 and max(1, epochs // 2) < np.count_nonzero(restarts) <= 2 * epochs:
        passes = np.cumsum(restarts, dtype=np.int64)
        passes -= passes[last_true_index(opens)]
        if (passes > 1).any():
            table.split_off(group, passes > 1).rename(lambda key: f"{key}_3")
        _name_second(table, table.split_off(group, passes[passes < 2] == 1))


def _name_second(table: LineTable, part: RowGroup) -> None:
    """Rename the keys of the second of two identical-looking series: prefix `val`, and record a doubt.

    If the keys or the user's settings already give a split, add the suffix `_2` instead.
    """
    if table.has_given_split or any(map(words.split_word, part.meaning.keys)):
        part.rename(lambda key: f"{key}_2")
        return
    message = (
        f"Two series of {part.meaning.scores[0]} are printed in the same words. The second counts as the validation."
    )
    table.doubts.append(Doubt("guessed_split", message, {"split": "train"}, _example(part), len(part.rows)))
    part.rename("val ".__add__)


def _labels(table: LineTable, group: RowGroup, count: int) -> list[str]:
    """Return the words by which the group's first `count` lines differ, such as `G` and `D`, or [] unless all do."""
    texts = [group.source.wordings.get(line, "") for line in table.lines[group.rows[:count]].tolist()]
    said = [re.findall(r"(?<![\w.])(?!nan\b|inf\b)[^\W\d]\w*", text) for text in texts]
    shared = set.intersection(*map(set, said))
    labels = [" ".join([word for word in each if word not in shared][:3]) for each in said]
    return labels if all(texts) and all(labels) and len(set(labels)) == count else []


def _example(group: RowGroup) -> tuple[tuple[int, str]]:
    return ((group.source.line, group.source.example),)
