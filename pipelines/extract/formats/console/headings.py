"""Gives lines the context that surrounding lines provide: a box's counter, a section's prefix, a heading's split."""

import re

import numpy as np

from runlake.pipelines.extract.formats.console import words
from runlake.pipelines.extract.formats.console.meaning import COUNTERS
from runlake.pipelines.extract.formats.console.rows import LineTable, RowGroup, above, values_at
from runlake.pipelines.model.arrays import Ints, Mask, change_mask, last_true_index
from runlake.pipelines.model.vocabulary import SPLITS, is_loss, snake

# Boxes have two rules between them, and the rows of a grid one.
_BOX_GAP = 2
_ACCURACY = re.compile(r"(?i)acc|top|prec@|[准正]确率")
_BOX_AXES = ("step", "epoch", "cycle")


def apply_headings(table: LineTable) -> None:
    """Give each line the counter of its box, the name of its section and the split of its heading.

    A box is a frame of `| key | value |` lines, as Stable-Baselines3 prints. A section begins at a line such as
    `train/`.
    """
    _join_boxes(table)
    _add_sections(table)
    _add_splits(table)
    _add_evaluation_passes(table)


def name_evaluations(table: LineTable) -> None:
    """Prefix `val` to the scores that name no split and are printed on a line of their own, without a loss.

    Training loops often print a plain accuracy too, so an accuracy must also follow a held-out line. A key that other
    lines give with a held-out split stays a training metric.
    """
    keyed = table.where(lambda meaning: meaning.scores)
    if table.has_given_split or not any(group.meaning.has_training_loss for group in keyed):
        return
    held_out = [group for group in keyed if any(map(words.is_held_out, group.meaning.scores))]
    held_out_keys = {_folded(key) - {"eval", "test"} for group in held_out for key in group.meaning.scores}
    rows, is_held_out = np.flatnonzero(table.mask(keyed)), table.mask(held_out)
    losses = max(len(group.rows) for group in keyed if group.meaning.has_training_loss)
    for group in keyed:
        meaning = group.meaning
        if group.split or meaning.split or meaning.writer or meaning.form not in ("text", "dict", "row"):
            continue
        if any(
            is_loss(key) or words.split_word(key) or "/" in key or _folded(key) in held_out_keys for key in meaning.keys
        ):
            continue
        previous = above(rows, group.rows - 1)
        follows = np.mean(is_held_out[previous] & (previous >= 0)) > 0.8
        # A score for each of many logged steps is measured on the batch.
        is_sparse = 2 * len(group.rows) <= losses or not table.has("step", "batch")[group.rows].any()
        if is_sparse and any(
            words.is_quality(key) and (follows or not _ACCURACY.search(key)) for key in meaning.scores
        ):
            group.rename(lambda key: f"val {key}" if words.is_score(key) else key)
            is_held_out[group.rows] = True


def _join_boxes(table: LineTable) -> None:
    """Give all lines of a box of `| key | value |` lines the counter that one of them holds, wherever that line is."""
    groups = table.where(lambda meaning: meaning.form == "box")
    ranked = [
        (_BOX_AXES.index(counter[0]), counter[1], group)
        for group in groups
        if group.meaning.keys and (counter := words.counter_in(group.meaning.keys[0])) and counter[0] in _BOX_AXES
    ]
    if not ranked:
        return
    kind, _, chosen = min(ranked, key=lambda item: item[:2])
    axis, rows = _BOX_AXES[kind], np.flatnonzero(table.mask(groups))
    box = np.cumsum(np.diff(table.lines[rows], prepend=0) > _BOX_GAP)
    counts = np.full(box[-1] + 1, np.nan)
    counts[box[np.searchsorted(rows, chosen.rows)]] = chosen.values[0]
    table.axis(axis)[rows] = counts[box]
    chosen.keep_keys(lambda key: False)
    for group in groups:
        group.meaning = group.meaning._replace(axes=(*group.meaning.axes, axis))
        table.set_aside(
            group, "the box of values that the line is in has no step or epoch", np.isnan(table.axes[axis][group.rows])
        )


def _add_sections(table: LineTable) -> None:
    """Prefix the keys of the lines directly below a section heading, such as `train/`, with that heading."""
    sections = table.where(lambda meaning: meaning.section)
    if not sections:
        return
    label = np.full(len(table), -1)
    for index, section in enumerate(sections):
        label[section.rows] = index
    starts = np.flatnonzero((label >= 0) | (np.diff(table.lines, prepend=0) > _BOX_GAP))
    for group in table.where(lambda meaning: meaning.keys and (meaning.form == "box" or not meaning.counters)):
        for index, section in enumerate(sections):
            if len(group.rows) and (within := label[np.maximum(above(starts, group.rows), 0)] == index).any():
                table.split_off(group, within).rename(section.meaning.section.__add__)
                if within.all():
                    break


def _add_splits(table: LineTable) -> None:
    """Prefix `val` or `test` to the keys of the lines below a heading such as `Validating`."""
    headings = table.where(lambda meaning: meaning.split and not meaning.keys and meaning.form == "text")
    # A summary follows the batches of a validation.
    headings += table.where(
        lambda meaning: meaning.is_held_out and meaning.keys and {"count", "batch"} & {*meaning.axes}
    )
    label, names = np.full(len(table), -1), ["val", "test"]
    for group in headings:
        word = group.meaning.split or words.split_word(group.meaning.scores[0]) or "train"
        label[group.rows] = {"eval": 0, "test": 1}.get(SPLITS[word.lower()], -1)
    if (label < 0).all():
        return
    marks = np.flatnonzero(table.mask(headings))
    counted = np.flatnonzero(table.has(*COUNTERS) & ~table.mask(table.where(lambda meaning: meaning.is_held_out)))
    named = {_folded(key) for group in table.groups for key in group.meaning.keys if words.split_word(key)}
    summarized = {_folded(key) for group in headings for key in group.meaning.keys}
    for group in table.where(lambda meaning: meaning.keys and meaning.form in ("text", "dict") and not meaning.split):
        if any(map(words.split_word, group.meaning.keys)) or any(map(words.is_setting, group.meaning.keys)):
            continue
        heading = above(marks, group.rows)
        if group.meaning.counters:
            applies = _second_pass(table, group, heading)
        else:
            applies = change_mask(heading) & (above(counted, group.rows) <= heading)
        labels = np.where(applies & (heading >= 0), label[heading], -1)
        for index in np.unique(labels[labels >= 0]).tolist():
            keys = {_folded(f"{names[index]} {key}") for key in group.meaning.keys}
            # If other lines give `val loss`, a plain `loss` below the heading is the training's.
            if keys.isdisjoint(named - summarized):
                taken = table.split_off(group, labels == index)
                taken.rename(f"{names[index]} ".__add__)
                if taken is group:
                    break
                labels = labels[labels != index]


def _add_evaluation_passes(table: LineTable) -> None:
    """Prefix `val` to the keys of the episodes whose count restarts directly below an evaluation heading."""
    headings = table.where(lambda meaning: meaning.is_held_out and not meaning.keys and not meaning.counters)
    is_heading = table.mask(headings)
    for group in table.where(lambda meaning: meaning.keys and meaning.counters == ["cycle"]) if headings else ():
        if group.meaning.has_training_loss or any(map(words.split_word, group.meaning.keys)):
            continue
        cycle, total = table.axes["cycle"][group.rows], np.nan_to_num(table.axis("cycle_total")[group.rows])
        restarts = np.append(False, np.diff(cycle) <= 0)
        passes = last_true_index(
            restarts | change_mask(total) | np.append(False, np.diff(cycle) > np.median(np.diff(cycle)))
        )
        opened = restarts & is_heading[group.rows - 1]
        sizes = np.bincount(passes)[passes]
        # A pass that is as long as the training is another training.
        if (evaluated := opened[passes] & (sizes < np.count_nonzero(~opened[passes]))).any():
            taken = table.split_off(group, evaluated)
            taken.rename("val ".__add__)
            table.axes["cycle"][taken.rows] = np.arange(1, len(taken.rows) + 1)


def _second_pass(table: LineTable, group: RowGroup, heading: Ints) -> Mask:
    """Mark the group's rows that repeat, below a heading, an epoch or step that the group printed above it.

    `heading` has, for each of the group's rows, the row of the nearest heading above it.
    """
    earlier = above(group.rows, heading)
    if "epoch" not in group.meaning.axes:
        step = table.axis("step")
        repeats: Mask = change_mask(heading) & (values_at(step, earlier) == step[group.rows])
        return repeats
    epoch = table.axes["epoch"]
    applies: Mask = values_at(epoch, earlier) == epoch[group.rows]
    for axis in {"step", "batch", "count", "progress"} & {*group.meaning.axes}:
        first = group.rows[np.searchsorted(group.rows, heading, "right").clip(max=len(heading) - 1)]
        applies &= table.axes[axis][first] < values_at(table.axes[axis], earlier)
    # One that is printed once only is a restart or a resume.
    return applies & (2 * len(np.unique(epoch[group.rows[applies]])) > len(np.unique(epoch[group.rows])))


def _folded(key: str) -> frozenset[str]:
    return frozenset(SPLITS.get(word, word) for word in snake(key).replace("accuracy", "acc").split("_"))
