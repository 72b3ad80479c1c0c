"""Gives every number its split: from its key, a phase column, or the other keys of its entry."""

from collections.abc import Callable, Iterator

import numpy as np

from runlake.pipelines.interpret.names import read_key
from runlake.pipelines.interpret.sheet import Series, Sheet, marked, positions
from runlake.pipelines.interpret.texts import Labels
from runlake.pipelines.interpret.vocabulary import PHASE_KEYS, SCORES, SPLITS, snake
from runlake.pipelines.readers.log import Ints, Mask

# Of the splits that an entry's keys are in, the last listed is the entry's own.
_PRECEDENCE = ("test", "eval", "train")
_MOST_PHASES = 16


def is_phase(key: str, labels: Labels) -> bool:
    known = [snake(value) in SPLITS for value in labels.values[: _MOST_PHASES + 1]]
    return len(known) <= _MOST_PHASES and (all(known) or (snake(key) in PHASE_KEYS and any(known)))


def assign_splits(sheet: Sheet, phases: Labels | None, summary: Mask | None) -> list[Series]:
    series = sheet.series
    if summary is not None:
        series = list(
            _divide(series, summary.astype(np.int64), lambda item, last: _in(item, "summary") if last else item)
        )
    series = [item if item.split else _in(item, read_key(item.name).split) for item in series]
    if phases is not None:
        series = _by_phase(series, phases)
    return _by_entry(_by_habit(series, len(sheet)), len(sheet))


def _in(series: Series, split: str | None) -> Series:
    return Series(series.key, series.name, split, series.rows, series.values)


def _divide(series: list[Series], labels: Ints, relabel: Callable[[Series, int], Series]) -> Iterator[Series]:
    """Each series in one piece for each label that its entries have."""
    pieces: dict[int, list[tuple[int, Ints, Ints]]] = {}
    for item in series:
        if id(item.rows) not in pieces:
            pieces[id(item.rows)] = [(label, which, item.rows[which]) for label, which in positions(labels[item.rows])]
        for label, which, rows in pieces[id(item.rows)]:
            whole = len(rows) == len(item.rows)
            yield relabel(item if whole else item._replace(rows=rows, values=item.values[which]), label)


def _by_phase(series: list[Series], phases: Labels) -> list[Series]:
    spelled = [SPLITS.get(snake(value), value) for value in phases.values]
    names = ["", *dict.fromkeys(spelled)]
    labels = np.array([*map(names.index, spelled), 0])[phases.codes]

    def relabel(item: Series, label: int) -> Series:
        if not label or names[label] in _PRECEDENCE:
            return _in(item, names[label] or None)
        # A phase such as `warmup` or `val_ood` is part of the metric's name.
        name = f"{names[label]}/{item.name}"
        return item._replace(name=name, split=read_key(name).split or "train")

    free = [item for item in series if item.split is None]
    return [*(item for item in series if item.split is not None), *_divide(free, labels, relabel)]


def _by_habit(series: list[Series], entries: int) -> list[Series]:
    """Places the keys whose name, or whose neighbours' names, imply a split."""
    spelled = {(item.split, read_key(item.name).metric): item for item in series if item.split}
    # Where the training loss is marked as such, as in a model card, the bare scores are the evaluation's.
    evaluation = spelled.get(("eval", "loss")) if ("train", "loss") in spelled else None
    evaluated = None if evaluation is None else marked(evaluation.rows, entries)

    def habit(item: Series) -> str | None:
        _, metric, usual = read_key(item.name)
        twin = spelled.get(("eval", metric)) or spelled.get(("test", metric))
        if twin is not None and twin.key != item.key:
            return "train"
        if usual is None and evaluated is not None and not SCORES.isdisjoint(metric.split("_")):
            return "eval" if evaluated[item.rows].all() else None
        return usual

    return [item if item.split else _in(item, habit(item)) for item in series]


def _by_entry(series: list[Series], entries: int) -> list[Series]:
    placed = [item for item in series if item.split]
    rows_of = {split: {id(item.rows): item.rows for item in placed if item.split == split} for split in _PRECEDENCE}
    if not rows_of["eval"] and not rows_of["test"]:
        return [item if item.split else _in(item, "train") for item in series]
    unplaced = [item for item in series if not item.split]
    placed += [_in(item, "train") for item in unplaced if id(item.rows) in rows_of["train"]]
    if free := [item for item in unplaced if id(item.rows) not in rows_of["train"]]:
        labels = np.full(entries, _PRECEDENCE.index("train"))
        for label, split in enumerate(_PRECEDENCE):
            for rows in rows_of[split].values():
                labels[rows] = label
        placed += _divide(free, labels, lambda item, label: _in(item, _PRECEDENCE[label]))
    return placed
