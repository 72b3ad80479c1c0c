"""Gives every number its split: from its key, a phase column, its file's name, or the other keys of its entry."""

import re
from dataclasses import replace

import numpy as np

from runlake.pipelines.extract.log import Log, Series
from runlake.pipelines.model import layout
from runlake.pipelines.model.arrays import Mask, marked
from runlake.pipelines.model.vocabulary import (
    PHASE_KEYS,
    RANKING_SCORES,
    SCORES,
    SPLITS,
    is_measurement,
    singular,
    snake,
    split_in,
    split_words,
)
from runlake.pipelines.normalize.log_table import LogTable, divide
from runlake.pipelines.normalize.names import read_key
from runlake.pipelines.normalize.texts import Labels

# Of the splits that an entry's keys are in, the last listed is the entry's own.
_PRECEDENCE = ("test", "eval", "train")
_SCORES = (SCORES | RANKING_SCORES) - {"ppl", "perplexity"}
_MOST_PHASES = 16
_TRAINING_EVENT = re.compile(rf"({split_words('train')}_)?(step|iter|iteration|batch|update|log|progress|metrics)")
_EVALUATION_EVENT = re.compile(rf"({split_words('eval', 'test')})_(end|done|results?|metrics)")
# Not `test` or `dev`, which people also call a trial of their training.
_EVALUATION_FILE = re.compile(
    rf"(log_|metrics_)?(?!dev){split_words('eval')}(_(logs?|metrics|loss|losses|history|results|stats))?"
)


def is_phase(key: str, labels: Labels) -> bool:
    if len(labels.values) > _MOST_PHASES:
        return False
    if all(snake(value) in SPLITS for value in labels.values):
        return True
    if snake(key) in PHASE_KEYS:
        return any(_phase(value) in _PRECEDENCE and snake(value).partition("_")[0] in SPLITS for value in labels.values)
    return {"train", "eval"} <= set(map(_phase, labels.values))


def _phase(label: str) -> str:
    """The split that a label stands for, or else the label."""
    name = snake(label)
    if _TRAINING_EVENT.fullmatch(name):
        return "train"
    event = _EVALUATION_EVENT.fullmatch(name)
    return SPLITS.get(event[1] if event else name, label)


def assign_splits(table: LogTable, phases: Labels | None, summary: Mask | None, log: Log) -> list[Series]:
    series = table.series
    if summary is not None:
        series = list(
            divide(series, summary.astype(np.int64), lambda item, last: _in(item, "summary") if last else item)
        )
    series = [item if item.split else _in(item, read_key(item.label).split) for item in series]
    if phases is not None:
        series = _by_phase(series, phases)
    elif _is_evaluation_file(log, series):
        return [_in(item, "eval") for item in series]
    elif _shows_no_training(log, series):
        series = [_in(item, "eval") if _is_score(item) or _is_by_evaluator(log) else item for item in series]
    return _by_entry(_by_convention(series, len(table)), len(table))


def _in(series: Series, split: str | None) -> Series:
    return Series(series.key, series.rows, series.values, split, series.name)


def _is_evaluation_file(log: Log, series: list[Series]) -> bool:
    """Whether the log is a `val.csv`, whose keys are as bare as those of the `train.csv` beside it."""
    if log.cumulative or log.log_dir is not None or any(item.split for item in series):
        return False
    return _EVALUATION_FILE.fullmatch(snake(layout.stem(log.file.path))) is not None


def _shows_no_training(log: Log, series: list[Series]) -> bool:
    """Tell whether no key names a split or belongs to a training, as a loss, a reward or a learning rate does."""
    # A tracker's run, or a file for one metric, may have its loss in another file.
    if log.cumulative or log.log_dir is not None or is_measurement(singular(layout.stem(log.file.path))):
        return False
    return (
        not any(
            item.split
            or read_key(item.label).usual_split == "train"
            or (is_measurement(item.label) and not _is_score(item))
            for item in series
        )
        and split_in(layout.stem(log.file.path)) != "train"
    )


def _is_score(series: Series) -> bool:
    """Tell whether the series is a score. A perplexity is not, since it restates a loss."""
    return not _SCORES.isdisjoint(read_key(series.label).metric.split("_"))


def _is_by_evaluator(log: Log) -> bool:
    return "evaluation" in snake(layout.stem(log.file.path)).split("_")


def _by_phase(series: list[Series], phases: Labels) -> list[Series]:
    spelled = list(map(_phase, phases.values))
    names = ["", *dict.fromkeys(spelled)]
    labels = np.array([*map(names.index, spelled), 0])[phases.codes]

    def relabel(item: Series, label: int) -> Series:
        if not label or names[label] in _PRECEDENCE:
            return _in(item, names[label] or None)
        # A phase such as `warmup` or `val_ood` is part of the metric's name.
        name = f"{names[label]}/{item.label}"
        return replace(item, name=name, split=read_key(name).split or "train")

    free = [item for item in series if item.split is None]
    return [*(item for item in series if item.split is not None), *divide(free, labels, relabel)]


def _by_convention(series: list[Series], entries: int) -> list[Series]:
    """Places the keys whose name, or whose neighbours' names, imply a split."""
    spelled = {(item.split, read_key(item.label).metric): item for item in series if item.split}
    # Where the training loss is marked as such, as in a model card, the bare scores are the evaluation's.
    evaluation = spelled.get(("eval", "loss")) if ("train", "loss") in spelled else None
    evaluated = None if evaluation is None else marked(evaluation.rows, entries)

    def usual_split(item: Series) -> str | None:
        _, metric, usual = read_key(item.label)
        twin = spelled.get(("eval", metric)) or spelled.get(("test", metric))
        if twin is not None and twin.key != item.key:
            return "train"
        if usual is None and evaluated is not None and not SCORES.isdisjoint(metric.split("_")):
            return "eval" if evaluated[item.rows].all() else None
        return usual

    return [item if item.split else _in(item, usual_split(item)) for item in series]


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
        placed += divide(free, labels, lambda item, label: _in(item, _PRECEDENCE[label]))
    return placed
