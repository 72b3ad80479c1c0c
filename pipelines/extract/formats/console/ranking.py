"""Chooses among the lines that give the same metric.

Lines from other process ranks, progress bars, the batches of a validation and lines about saving are read only where no
better line gives the metric.
"""

from collections import Counter

import numpy as np

from runlake.pipelines.extract.formats.console import words
from runlake.pipelines.extract.formats.console.meaning import COUNTERS, INCIDENTAL_REASON
from runlake.pipelines.extract.formats.console.rows import LineTable, RowGroup, above, values_at
from runlake.pipelines.model.arrays import Floats, Ints, change_mask, indices_by_label, mask_of
from runlake.pipelines.model.behaviour import behaviour_of, is_counter
from runlake.pipelines.model.vocabulary import SPLITS, is_loss, snake

_RUNNING = "a running value, which a later line replaces"
_LEAST_REPEATS = 3
_LEAST_DRAWINGS = 5
_FILLERS = frozenset(("avg", "average", "mean", "total", "running", "epoch", "batch", "step", "train"))


def keep_one_rank(table: LineTable) -> None:
    """Keep only the lines of the lowest process rank whose scores vary. In a pipeline, only the last has the loss."""
    for group in table.where(lambda meaning: "rank" in meaning.axes):
        ranks = table.axes["rank"][group.rows]
        scores = group.values[list(map(words.is_score, group.meaning.keys))] if group.meaning.keys else group.values
        by_rank = indices_by_label(np.unique(ranks, return_inverse=True)[1]) if len(scores) else iter(())
        moving = (ranks[own[0]] for _, own in by_rank if any(behaviour_of(each[own]) != "constant" for each in scores))
        table.set_aside(group, "another rank prints the same line", ranks != next(moving, ranks.min()))


def filter_incidental_lines(table: LineTable) -> None:
    """Decide what to read from incidental lines, which are about saving, settings or the best model.

    Such a line becomes an ordinary one if it is the main counted source of a score. Otherwise it loses its counters,
    and keeps only the scores that were just measured, judging by its words or by how the values vary.
    """
    ordinary = table.where(lambda meaning: meaning.scores and meaning.remark != "incidental")
    given = {_score_words(key) for group in ordinary for key in group.meaning.scores}
    most = max((len(group.rows) for group in ordinary if group.meaning.counters), default=0)
    for group in table.where(lambda meaning: meaning.remark == "incidental"):
        meaning, repeats = group.meaning, len(group.rows) >= _LEAST_REPEATS
        is_new = not ordinary or any(is_loss(key) and _score_words(key) not in given for key in meaning.scores)
        is_counted = any(is_counter(table.axes[axis][group.rows]) for axis in meaning.counters)
        if is_new and is_counted and group.varies and repeats and len(group.rows) >= most:
            group.meaning = meaning._replace(remark="", fresh=())
            continue
        table.remove_axes(group, *COUNTERS, *words.GROUPS)
        group.meaning = group.meaning._replace(split="")
        moving = (
            key
            for key, values in zip(meaning.keys, group.values, strict=True)
            if repeats and words.is_score(key) and behaviour_of(values) in ("measurement", "clock")
        )
        _keep_keys(table, group, {*meaning.fresh, *moving})


def _keep_keys(table: LineTable, group: RowGroup, keys: set[str]) -> None:
    if keys:
        group.keep_keys(keys.__contains__)
    else:
        table.set_aside(group, INCIDENTAL_REASON)


def keep_final_values(table: LineTable) -> None:
    """Set aside the running values of bars and batches, and the incidental scores that other lines also give."""
    _keep_results(table)
    _name_validation_bars(table)
    _count_by_long_bars(table)
    _keep_last_values(table)
    _drop_repeated_scores(table)


def _score_words(key: str) -> frozenset[str]:
    return frozenset(filter(_names_a_score, _folded(key)))


def _keep_results(table: LineTable) -> None:
    """Keep only the Keras bar that closes each epoch, and that of an `evaluate` call after the last epoch."""
    groups = table.where(lambda meaning: meaning.form == "result")
    if not groups:
        return
    rows = np.flatnonzero(table.mask(groups))
    done, total, to_go = (np.nan_to_num(table.axis(axis)[rows], nan=-1) for axis in ("done", "done_total", "to_go"))
    headings = table.where(lambda meaning: "epoch_total" in meaning.axes and not meaning.keys and not meaning.is_bar)
    marks = np.flatnonzero(table.mask(headings))
    heading = above(marks, rows)
    validated = table.mask(group for group in groups if any(key.startswith("val_") for key in group.meaning.keys))[rows]
    closing = table.mask(group for group in groups if group.meaning.remark == "ends")[rows] & (to_go != 0)
    # Without its carriage return, a bar's count runs on from the last number of the bar before.
    full = ((done == total) | (done != np.floor(done))) & (heading >= 0)
    passes = Counter(size for _, size in set(zip(heading[full].tolist(), total[full].tolist(), strict=True)))
    usual = np.array([passes[size] for size in total.tolist()])
    order = np.lexsort((np.where(closing, -rows, rows), closing, total, usual, validated, full, heading))
    best = order[np.diff(heading[order], append=len(table)) != 0]
    chosen = mask_of(rows[best[full[best]]], len(table))
    # The bar of Keras 3 may end in an average of its running values, which is not what `evaluate` returns.
    later = full & closing & (to_go < 0) & ~validated & (above(np.flatnonzero(chosen), rows - 1) > heading)
    evaluated = mask_of(_closing_evaluations(table, marks, rows[later]), len(table))
    for group in groups:
        table.set_aside(group, "a running value, or the line of an evaluation", ~(chosen | evaluated)[group.rows])
        if evaluated[group.rows].any():
            table.split_off(group, evaluated[group.rows]).split = "summary"


def _closing_evaluations(table: LineTable, headings: Ints, rows: Ints) -> Ints:
    """Return those of `rows` that are the only one below a training's last epoch heading.

    Where there are several, nothing says which data each is about.
    """
    epochs = table.axis("epoch")[headings]
    last = headings[np.diff(epochs, append=-1) <= 0]
    heading, first, sizes = np.unique(above(headings, rows), return_index=True, return_counts=True)
    return np.asarray(rows[first[(sizes == 1) & np.isin(heading, last)]])


def _name_validation_bars(table: LineTable) -> None:
    """Prefix `val` to the keys of the shorter, second bar, where bars of two lengths alternate."""
    for group in table.where(lambda meaning: meaning.form == "bar" and meaning.scores and "done" in meaning.axes):
        totals = table.axes["done_total"][group.rows]
        passes = totals[change_mask(totals)]
        in_turn = len(passes) > 3 and (passes[2:] == passes[:-2]).all() and passes[1] < passes[0]
        if in_turn and not group.meaning.split and not any(map(words.split_word, group.meaning.keys)):
            table.split_off(group, totals == passes[1]).rename("val ".__add__)


def _count_by_long_bars(table: LineTable) -> None:
    """Read a bar that spans the whole training as a line for each step, if no printed line counts steps."""
    bars = table.where(lambda meaning: meaning.form == "bar" and meaning.has_training_loss and "done" in meaning.axes)
    printed = table.where(
        lambda meaning: meaning.has_training_loss and not meaning.is_bar and meaning.remark != "incidental"
    )
    rows = np.flatnonzero(table.mask(bars))
    if not bars or any(len(group.rows) > 1 for group in printed) or table.has("epoch", "step", "cycle")[rows].any():
        return
    done, total, epochs = table.axes["done"][rows], table.axes["done_total"][rows], np.flatnonzero(table.has("epoch"))
    is_in_one_epoch = len(epochs) and above(epochs, rows[:1]) == above(epochs, rows[-1:])
    if is_in_one_epoch or (2 * done[1:] < done[:-1]).any() or np.count_nonzero(change_mask(done)) < _LEAST_DRAWINGS:
        return
    if table.has("step", "batch", "count").any() or (total != total[0]).any():
        return
    table.axis("step")[rows], table.axis("step_total")[rows] = done, total
    # tqdm draws a step once when it advances, and again with that step's values.
    stale = mask_of(rows[:-1][np.diff(done) == 0], len(table))
    for group in bars:
        group.meaning = group.meaning._replace(form="text", axes=(*group.meaning.axes, "step", "step_total"))
        table.set_aside(group, "", stale[group.rows])


def _drop_repeated_scores(table: LineTable) -> None:
    """Keep the scores of incidental lines, and unlabelled losses, only where no other line gives them."""
    others = table.where(lambda meaning: meaning.remark != "incidental")
    given = [_folded(key) for group in others for key in group.meaning.scores]
    if table.where(lambda meaning: meaning.has_training_loss and meaning.remark not in ("incidental", "unlabelled")):
        for group in table.where(lambda meaning: meaning.remark == "unlabelled"):
            table.set_aside(group, "the number has no label, and another line gives the loss")
    for group in sorted(
        table.where(lambda meaning: meaning.remark == "incidental"), key=lambda group: -len(group.rows)
    ):
        # The other words of its label tell of the saving.
        own = {key: _score_words(key) for key in group.meaning.keys}
        new = {key for key, name in own.items() if not _is_given(name, given)}
        given += [own[key] for key in new]
        _keep_keys(table, group, new)


def _is_given(name: frozenset[str], given: list[frozenset[str]]) -> bool:
    """Return whether `given` includes the score `name`. A bare `score` matches any, and a validation matches a test."""
    is_vague = name <= {"eval", "score"} and bool(given)
    return is_vague or any(name <= other or (name - {"eval"}) | {"test"} <= other for other in given)


def _names_a_score(word: str) -> bool:
    return word in SPLITS or words.is_score(word)


def _keep_last_values(table: LineTable) -> None:
    """Keep only the last running value of each pass, and only for metrics that no other line gives.

    A running value is one that a bar or a batch's line updates during a pass over the data.
    """
    running = [group for group in table.where(lambda meaning: meaning.keys) if _is_running(table, group)]
    others = (group for group in table.groups if group not in running and len(group.rows) > 1)
    given = {_folded(key) for group in others if group.meaning.remark != "incidental" for key in group.meaning.keys}
    epochs = np.flatnonzero(table.has("epoch"))
    trained = np.flatnonzero(table.mask(table.where(lambda meaning: meaning.has_training_loss and meaning.counters)))
    for group in running:
        count = next((axis for axis in ("done", "count", "batch", "step") if axis in group.meaning.axes), "done")
        done, total = table.axis(count)[group.rows], table.axis(f"{count}_total")[group.rows]
        epoch = np.nan_to_num(values_at(table.axis("epoch"), above(epochs, group.rows)))
        last = _last_of_passes(done, epoch, "epoch" in group.meaning.axes)
        if not group.meaning.is_bar:
            # An evaluation has ended when the training's counter moves on.
            last = np.union1d(last, np.flatnonzero(np.diff(above(trained, group.rows))))
        if stepped := _prints_global_step(table, group):
            last = np.flatnonzero(np.append(change_mask(table.axes["step"][group.rows])[1:], True))
        elif group.meaning.is_bar and not len(epochs) and (done == total).all():
            # A notebook keeps only the last drawing of each pass.
            last = np.flatnonzero(np.append((np.diff(group.values) != 0).any(axis=0), True))
        elif group.meaning.is_bar and done[-1] < total[-1] - 1 and len(last) > 1:
            last = last[:-1]  # The last pass may still be under way.
        new = np.array([_folded(key) not in given for key in group.meaning.keys])
        if not any(words.is_score(key) for key, is_new in zip(group.meaning.keys, new, strict=True) if is_new):
            new[:] = False
        # The rows that are set aside still tell the epoch.
        rest = ~mask_of(last, len(done)) | ~new.any()
        if rest.any():
            passed = table.split_off(group, rest)
            table.record_unread(passed, _RUNNING)
            passed.keep_keys(lambda key: False)
            table.remove_axes(passed, "count", "batch", "step", "progress")
        if not rest.all():
            group.keep_keys(lambda key: _folded(key) not in given)
            own_steps = ["step"] if not stepped and (count == "step" or "epoch" in group.meaning.axes) else []
            table.remove_axes(group, "count", "batch", "progress", *own_steps)


def _prints_global_step(table: LineTable, group: RowGroup) -> bool:
    meaning = group.meaning
    if not meaning.is_bar or meaning.is_held_out or "step" not in meaning.axes or "step_total" in meaning.axes:
        return False
    return bool((np.diff(table.axes["step"][group.rows]) >= 0).all())


def _is_running(table: LineTable, group: RowGroup) -> bool:
    meaning = group.meaning
    if meaning.form == "bar":
        return True
    if not meaning.counters or not meaning.is_held_out:
        return False
    trainings = table.where(lambda other: other.keys and other.counters and not other.is_held_out)
    if {"count", "batch"} & {*meaning.axes}:
        return not any(counts_alike(table, group, other, axis) for other in trainings for axis in ("count", "batch"))
    return (
        "step_total" in meaning.axes
        and bool(trainings)
        and not any(counts_alike(table, group, other, "step") for other in trainings)
    )


def counts_alike(table: LineTable, group: RowGroup, training: RowGroup, axis: str) -> bool:
    """Return whether the `axis` counter of an evaluation's lines is that of `training`, not its own batch count."""
    if axis not in group.meaning.axes or axis not in training.meaning.axes:
        return False
    if f"{axis}_total" in group.meaning.axes and f"{axis}_total" in training.meaning.axes:
        totals = table.axes[f"{axis}_total"]
        if totals[group.rows[0]] != totals[training.rows[0]]:
            return False
        if axis == "step":
            return True
    counter = table.axes[axis]
    return bool(np.mean(counter[group.rows] >= values_at(counter, above(training.rows, group.rows))) > 0.8)


def _last_of_passes(done: Floats, epoch: Floats, names_epoch: bool) -> Ints:
    starts = change_mask(epoch)
    if not names_epoch:
        starts[1:] |= 2 * done[1:] < done[:-1]
    return np.flatnonzero(np.append(starts[1:], True))


def _folded(key: str) -> frozenset[str]:
    """Return the key's words in a normal form, which is equal for `loss` and `Avg Training Loss`."""
    spelled = (SPLITS.get(word, {"accuracy": "acc"}.get(word, word)) for word in snake(key).split("_"))
    return frozenset(spelled) - _FILLERS
