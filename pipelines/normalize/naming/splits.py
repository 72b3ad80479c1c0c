"""Gives every number its split: from its key, a phase column, its file's name, or the other keys of its entry."""

import re
from collections.abc import Mapping
from dataclasses import replace
from itertools import dropwhile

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
    is_progress,
    is_schedule,
    singular,
    snake,
    split_in,
    split_words,
)
from runlake.pipelines.normalize.log_table import LogTable, divide
from runlake.pipelines.normalize.naming.names import read_key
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
    if log.file.settings.split and log.has_free_columns:
        series = _by_setting(series, log.file.settings.split, phases is not None, log)
    if phases is not None:
        series = _by_phase(series, phases)
    elif _is_evaluation_file(log, series):
        return [_in(item, "eval") for item in series]
    elif _shows_no_training(log, series):
        series = [_in(item, "eval") if _is_score(item) or _is_by_evaluator(log) else item for item in series]
    return _by_entry(_by_convention(series, len(table)), len(table))


def _in(series: Series, split: str | None) -> Series:
    return Series(series.key, series.rows, series.values, split, series.name)


def _by_setting(series: list[Series], setting: str | Mapping[str, str], has_phases: bool, log: Log) -> list[Series]:
    """Apply `split`. One word is for the keys that name no split, and a table decides for the keys that it lists."""
    if isinstance(setting, str):
        if has_phases or all(item.split for item in series):
            log.file.unused_setting("split", "the log names the split of every key. A table of keys overrides that")
        return [item if item.split or has_phases else _in(item, setting) for item in series]
    chosen = {snake(key): split for key, split in setting.items()}
    if chosen.keys().isdisjoint(snake(item.key) for item in series):
        keys = ", ".join(list(dict.fromkeys(item.key for item in series))[:20])
        log.file.unused_setting("split", f"it names none of the log's keys ({keys})")
    return [_in(item, chosen.get(snake(item.key), item.split)) for item in series]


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
    # Bare scores are the evaluation's if they follow its loss, or if the training loss is marked, as in a model card.
    scored = (item for (split, metric), item in spelled.items() if split == "eval" and is_measurement(metric))
    evaluation = spelled.get(("eval", "loss")) or next(scored, None)
    evaluated = None if evaluation is None else marked(evaluation.rows, entries)
    is_marked = {("train", "loss"), ("eval", "loss")} <= spelled.keys()
    following = set(map(id, dropwhile(lambda item: item is not evaluation, series)))

    def usual_split(item: Series) -> str | None:
        _, metric, usual = read_key(item.label)
        twin = spelled.get(("eval", metric)) or spelled.get(("test", metric))
        # One closing `test_bleu` does not make the `bleu` of each epoch the training's.
        if twin is not None and twin.key != item.key and (usual != "eval" or 2 * len(twin.rows) > len(item.rows)):
            return "train"
        if usual is None and _accompanies_evaluation(item, series, entries):
            return "train"
        is_bare_score = usual is None and not SCORES.isdisjoint(metric.split("_"))
        if is_bare_score and evaluated is not None and (is_marked or id(item) in following):
            return "eval" if evaluated[item.rows].all() else None
        return usual

    return [item if item.split else _in(item, usual_split(item)) for item in series]


def _accompanies_evaluation(item: Series, series: list[Series], entries: int) -> bool:
    """Tell whether a key of unknown name, as in `step,CE,val_top1`, is all that a log has of its training."""
    if len(item.rows) < entries or is_progress(item.label) or is_measurement(item.label) or _is_score(item):
        return False
    if not (item.values < 0.9 * item.values[0]).any():
        return False  # It does not fall as a loss does.
    others = (other for other in series if other is not item and not is_progress(other.label))
    return all(other.split in ("eval", "test") or is_schedule(other.label) for other in others)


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
