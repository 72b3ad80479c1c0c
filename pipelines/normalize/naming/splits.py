"""Give every number its split: from its key, a phase column, its file's name, or the other keys of its entry."""

import re
from collections.abc import Mapping
from dataclasses import replace
from itertools import dropwhile

import numpy as np

from runlake.pipelines.extract.log import Log, Series
from runlake.pipelines.model import layout
from runlake.pipelines.model.arrays import Mask, mask_of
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
from runlake.pipelines.normalize.log_table import LogTable, divide_series
from runlake.pipelines.normalize.naming.names import read_key
from runlake.pipelines.normalize.texts import Labels

# If an entry has keys of several splits, it belongs to the one that is listed last here.
_PRECEDENCE = ("test", "eval", "train")
_SCORES = (SCORES | RANKING_SCORES) - {"ppl", "perplexity"}
_MOST_PHASES = 16
_TRAINING_EVENT = re.compile(rf"({split_words('train')}_)?(step|iter|iteration|batch|update|log|progress|metrics)")
_EVALUATION_EVENT = re.compile(rf"({split_words('eval', 'test')})_(end|done|results?|metrics)")
# Not `test` or `dev`, which people also use to name a trial run.
_EVALUATION_FILE = re.compile(
    rf"(log_|metrics_)?(?!dev){split_words('eval')}(_(logs?|metrics|loss|losses|history|results|stats))?"
)


def is_phase_column(key: str, labels: Labels) -> bool:
    """Return whether a text column states each entry's split, as a `phase` column of `train` and `val` does."""
    if len(labels.values) > _MOST_PHASES:
        return False
    if all(snake(value) in SPLITS for value in labels.values):
        return True
    if snake(key) in PHASE_KEYS:
        return any(
            _split_of_phase(value) in _PRECEDENCE and snake(value).partition("_")[0] in SPLITS
            for value in labels.values
        )
    return {"train", "eval"} <= set(map(_split_of_phase, labels.values))


def _split_of_phase(label: str) -> str:
    """Return the split that a phase label stands for, or else the label itself."""
    name = snake(label)
    if _TRAINING_EVENT.fullmatch(name):
        return "train"
    event = _EVALUATION_EVENT.fullmatch(name)
    return SPLITS.get(event[1] if event else name, label)


def assign_splits(table: LogTable, phases: Labels | None, summary: Mask | None, log: Log) -> list[Series]:
    """Return the table's series with a split each. A series whose entries are in several splits is divided.

    `phases` is the log's phase column, and `summary` marks its end-of-training entries.
    """
    series = table.series
    if summary is not None:
        series = list(
            divide_series(
                series, summary.astype(np.int64), lambda item, last: _with_split(item, "summary") if last else item
            )
        )
    series = [item if item.split else _with_split(item, read_key(item.label).split) for item in series]
    if log.file.settings.split and log.has_free_columns:
        series = _by_setting(series, log.file.settings.split, phases is not None, log)
    if phases is not None:
        series = _by_phase(series, phases)
    elif _is_evaluation_file(log, series):
        return [_with_split(item, "eval") for item in series]
    elif _shows_no_training(log, series):
        series = [_with_split(item, "eval") if _is_score(item) or _is_by_evaluator(log) else item for item in series]
    return _by_entry(_by_convention(series, len(table)), len(table))


def _with_split(series: Series, split: str | None) -> Series:
    return Series(series.key, series.rows, series.values, split, series.name)


def _by_setting(series: list[Series], setting: str | Mapping[str, str], has_phases: bool, log: Log) -> list[Series]:
    """Apply the `split` setting. One word applies to the keys that state no split, and a table to the keys it lists."""
    if isinstance(setting, str):
        if has_phases or all(item.split for item in series):
            log.file.unused_setting("split", "the log names the split of every key. A table of keys overrides that")
        return [item if item.split or has_phases else _with_split(item, setting) for item in series]
    chosen = {snake(key): split for key, split in setting.items()}
    if chosen.keys().isdisjoint(snake(item.key) for item in series):
        keys = ", ".join(list(dict.fromkeys(item.key for item in series))[:20])
        log.file.unused_setting("split", f"it names none of the log's keys ({keys})")
    return [_with_split(item, chosen.get(snake(item.key), item.split)) for item in series]


def _is_evaluation_file(log: Log, series: list[Series]) -> bool:
    """Return whether only the file's name shows an evaluation, as with a `val.csv` that has a plain `loss`."""
    if log.cumulative or log.log_dir is not None or any(item.split for item in series):
        return False
    return _EVALUATION_FILE.fullmatch(snake(layout.stem(log.file.path))) is not None


def _shows_no_training(log: Log, series: list[Series]) -> bool:
    """Return whether no key states a split or indicates training, as a loss, a reward or a learning rate does."""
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
    """Return whether the series is a score. A perplexity is not, since it restates a loss."""
    return not _SCORES.isdisjoint(read_key(series.label).metric.split("_"))


def _is_by_evaluator(log: Log) -> bool:
    return "evaluation" in snake(layout.stem(log.file.path)).split("_")


def _by_phase(series: list[Series], phases: Labels) -> list[Series]:
    """Divide each series that has no split yet by the phases of its entries."""
    spelled = list(map(_split_of_phase, phases.values))
    names = ["", *dict.fromkeys(spelled)]
    labels = np.array([*map(names.index, spelled), 0])[phases.codes]

    def relabel(item: Series, label: int) -> Series:
        if not label or names[label] in _PRECEDENCE:
            return _with_split(item, names[label] or None)
        # A phase such as `warmup` or `val_ood` is part of the metric's name.
        name = f"{names[label]}/{item.label}"
        return replace(item, name=name, split=read_key(name).split or "train")

    unassigned = [item for item in series if item.split is None]
    return [*(item for item in series if item.split is not None), *divide_series(unassigned, labels, relabel)]


def _by_convention(series: list[Series], entries: int) -> list[Series]:
    """Assign a split to the series whose name, or whose neighbours' names, imply one. The rest keep None."""
    explicit = {(item.split, read_key(item.label).metric): item for item in series if item.split}
    # A score that states no split belongs to the evaluation if its column follows the evaluation's loss, or if both
    # losses state their split, as in a model card.
    scored = (item for (split, metric), item in explicit.items() if split == "eval" and is_measurement(metric))
    evaluation = explicit.get(("eval", "loss")) or next(scored, None)
    evaluated = None if evaluation is None else mask_of(evaluation.rows, entries)
    both_losses_explicit = {("train", "loss"), ("eval", "loss")} <= explicit.keys()
    following = set(map(id, dropwhile(lambda item: item is not evaluation, series)))

    def usual_split(item: Series) -> str | None:
        _, metric, usual = read_key(item.label)
        counterpart = explicit.get(("eval", metric)) or explicit.get(("test", metric))
        # A `bleu` beside a `val_bleu` is a training metric, but not beside a single final `test_bleu`.
        if (
            counterpart is not None
            and counterpart.key != item.key
            and (usual != "eval" or 2 * len(counterpart.rows) > len(item.rows))
        ):
            return "train"
        if usual is None and _accompanies_evaluation(item, series, entries):
            return "train"
        is_bare_score = usual is None and not SCORES.isdisjoint(metric.split("_"))
        if is_bare_score and evaluated is not None and (both_losses_explicit or id(item) in following):
            return "eval" if evaluated[item.rows].all() else None
        return usual

    return [item if item.split else _with_split(item, usual_split(item)) for item in series]


def _accompanies_evaluation(item: Series, series: list[Series], entries: int) -> bool:
    """Return whether a key of unknown meaning is the log's only training metric, as `CE` is in `step,CE,val_top1`."""
    if len(item.rows) < entries or is_progress(item.label) or is_measurement(item.label) or _is_score(item):
        return False
    if not (item.values < 0.9 * item.values[0]).any():
        return False  # It does not fall as a loss does.
    others = (other for other in series if other is not item and not is_progress(other.label))
    return all(other.split in ("eval", "test") or is_schedule(other.label) for other in others)


def _by_entry(series: list[Series], entries: int) -> list[Series]:
    """Give each number that still has no split the split of the other keys in its entry, or else `train`."""
    assigned = [item for item in series if item.split]
    rows_of = {split: {id(item.rows): item.rows for item in assigned if item.split == split} for split in _PRECEDENCE}
    if not rows_of["eval"] and not rows_of["test"]:
        return [item if item.split else _with_split(item, "train") for item in series]
    unassigned = [item for item in series if not item.split]
    assigned += [_with_split(item, "train") for item in unassigned if id(item.rows) in rows_of["train"]]
    if remaining := [item for item in unassigned if id(item.rows) not in rows_of["train"]]:
        labels = np.full(entries, _PRECEDENCE.index("train"))
        for label, split in enumerate(_PRECEDENCE):
            for rows in rows_of[split].values():
                labels[rows] = label
        assigned += divide_series(remaining, labels, lambda item, label: _with_split(item, _PRECEDENCE[label]))
    return assigned
