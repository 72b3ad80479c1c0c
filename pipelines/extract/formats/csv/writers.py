"""Handle the conventions of particular programs that write tables, such as YOLO, CatBoost and W&B's chart export."""

import dataclasses
import json
import math
import re
from collections.abc import Sequence

import numpy as np

from runlake.pipelines.extract.detection.named_curves import metric_of, swept_metric
from runlake.pipelines.extract.file import File
from runlake.pipelines.extract.formats.csv import dvclive_run
from runlake.pipelines.extract.log import Log, Series
from runlake.pipelines.model.vocabulary import COUNTER_COLUMNS, SPLITS, split_in

# Stable-Baselines3's Monitor: an episode's return, its length, and the seconds since `t_start`.
_MONITOR = {"r": "episode_reward", "l": "episode_length", "t": "time"}
_TENSORBOARD = ["wall time", "step", "value"]
_TENSORBOARD_NAME = re.compile(r"run[-_](?P<run>.*?)[-_,]tag[-_](?P<tag>.+?)(?: ?\(\d+\))?\.\w+(?:\.gz)?")
# CatBoost's "test" is the `eval_set` that it watches while it trains.
_CATBOOST_SPLITS = {"learn_error.tsv": "train", "test_error.tsv": "eval"}
_WANDB_COLUMN = re.compile(r"(?P<run>.+) - (?P<key>.+?)(?P<bound>__MIN|__MAX)?")
# YOLOv5 before version 6, and YOLOv7, write `results.txt` with no header.
_YOLO = """epoch gpu_mem train/box_loss train/obj_loss train/cls_loss train/total_loss labels img_size metrics/precision
    metrics/recall metrics/mAP_0.5 metrics/mAP_0.5:0.95 val/box_loss val/obj_loss val/cls_loss""".split()  # noqa: SIM905
# YOLOv3 wrote the same shape with F1 in place of the second mAP. Its box loss is weighted, and never this small.
_YOLO_ROW = re.compile(r" *\d+/\d+ +[\d.]+G +0\.[01]\d*(?: +[-+.\w]+){12} *")


def implied_names(first_line: str) -> list[str]:
    """Return the column names of a headerless format that is recognised by its first row, or else an empty list."""
    return _YOLO if _YOLO_ROW.fullmatch(first_line) else []


def holds_samples(key: str) -> bool:
    """Return whether the key is one of Ray's lists of recent episodes, in which positions have no meaning."""
    return "/hist_stats/" in f"/{key}"


def is_writers_header(names: Sequence[str]) -> bool:
    """Return whether the header is that of Stable-Baselines3's Monitor or of a W&B chart, which are always logs."""
    return list(names[:3]) == list(_MONITOR) or (len(names) > 2 and names[-1].endswith("__MAX"))


def is_sweep(file: File, names: Sequence[str]) -> bool:
    """Return whether `find_named_curves` named these columns `RUN - METRIC`, with a run for each value of a setting."""
    return swept_metric(file, [name.rpartition(" - ")[0] for name in names]) is not None


def short_row_names(names: Sequence[str]) -> list[str]:
    """Return the columns that a row with fewer cells than the header has.

    timm omits `eval_*` in an epoch without validation. For any other writer, return all `names`.
    """
    timm = all(re.fullmatch(r"epoch|lr|(train|eval)_.+", name) for name in names) and names[0] == "epoch"
    return [name for name in names if not (timm and name.startswith("eval_"))]


def apply_writer_conventions(log: Log, names: Sequence[str], titles: Sequence[str]) -> list[Log]:
    """Apply the conventions of the program that wrote the table, recognised by its header and file name.

    Return several logs if the table has columns for several runs. `titles` are the lines above the header.
    """
    lowered = [name.lower() for name in names]
    if lowered[:3] == list(_MONITOR):
        _mark_episodes(log, titles)
    elif names == _YOLO and "epoch" in log.texts:
        # The cell `0/299` ends in the last epoch's number, from 0.
        last = log.texts["epoch"][-1].as_py() or ""
        log.params |= {"max_epochs": int(found[1]) + 1} if (found := re.search(r"/(\d{1,9})$", last)) else {}
    elif lowered == _TENSORBOARD:
        _name_chart(log, names[2])
    elif split := _CATBOOST_SPLITS.get(log.file.name.removesuffix(".gz")):
        log.log_dir = None if split == "eval" and _trained_without_eval_set(log.file) else log.file.folder
        for column in log.numbers:
            column.split = None if column.key == names[0] else split
    elif (run := dvclive_run(log.file.folder)) and "step" in names and log.file.name.endswith(".tsv"):
        # The path is the metric's name, and the column has only the last part of that.
        log.log_dir, key = run, log.file.path.removeprefix(f"{run}/plots/metrics/").removesuffix(".tsv")
        for column in log.numbers:
            column.key = key if column.key == key.rpartition("/")[2] else column.key
    elif _is_wandb_chart(names):
        return _runs_of_chart(log, names[0])
    elif is_sweep(log.file, names):
        return _runs_of_chart(log, "")
    elif counters := COUNTER_COLUMNS.get(tuple(names[:2])):
        for column in log.numbers:
            column.key = dict(zip(names, counters, strict=False)).get(column.key, column.key)
    elif metric := metric_of(log.file):
        if len(names) > 1 and all(" - " in name and metric in name.rpartition(" - ")[2].lower() for name in names):
            return _runs_of_chart(log, "")
        # A column that is named only for its split is otherwise taken for the loss.
        for column in log.numbers:
            column.name = f"{column.key} {metric}" if column.key.lower() in SPLITS and metric != "loss" else column.name
    return [log]


def _trained_without_eval_set(file: File) -> bool:
    """Return whether CatBoost's latest training had no `eval_set`, so that this evaluation file is an earlier one's."""
    notes = (other for other in file.neighbours if other.path == f"{file.folder}/catboost_training.json")
    return any(b'"test_sets":[]' in File(other.listed).head for other in notes)


def _mark_episodes(log: Log, titles: Sequence[str]) -> None:
    """Set the steps, times and params of a Stable-Baselines3 Monitor log, whose rows are episodes."""
    try:
        header = dict(json.loads(titles[0].removeprefix("#")))
    except (IndexError, ValueError, TypeError, RecursionError):
        header = {}
    started = header.pop("t_start", None)
    log.params |= {key: value for key, value in header.items() if isinstance(value, str | int | float)}
    for column in log.numbers:
        column.name = _MONITOR.get(column.key)
        if column.key == "l":
            lengths = np.zeros(log.entries, np.int64)
            lengths[column.rows] = np.where((column.values >= 0) & (column.values < 2**40), column.values, 0)
            log.step, log.counts_one_environment = np.cumsum(lengths), True
        elif column.key == "t" and isinstance(started, int | float) and math.isfinite(started):
            # A second process appends under the old `t_start` while `t` begins again, so its times are unknown.
            timed = np.logical_and.accumulate(np.diff(column.values, prepend=0) >= 0)
            log.wall_time = np.full(log.entries, np.nan)
            log.wall_time[column.rows[timed]] = started + column.values[timed]
            log.metadata.started_at = float(started)


def _name_chart(log: Log, value_key: str) -> None:
    """Name the value column of a chart exported from TensorBoard after the tag in the file's name."""
    named = _TENSORBOARD_NAME.fullmatch(log.file.name)
    for column in log.numbers:
        if named and column.key == value_key:
            column.key = named["tag"]
            if not split_in(named["tag"]):
                column.split = SPLITS.get(re.split(r"[-_]", named["run"])[-1])


def _is_wandb_chart(names: Sequence[str]) -> bool:
    columns = [_WANDB_COLUMN.fullmatch(name) for name in names[1:]]
    if not columns or not all(columns):
        return False
    found = [column for column in columns if column]
    by_split = all(column["run"].lower() in SPLITS or column["key"].lower() in SPLITS for column in found)
    return any(column["bound"] for column in found) or (names[0] == "Step" and not by_split)


def _runs_of_chart(log: Log, axis: str) -> list[Log]:
    """Split a table whose columns are named `RUN - METRIC` into a log for each run. `axis` is their shared column."""
    by_key = {column.key: column for column in log.numbers}
    runs: dict[str, list[Series]] = {}
    for column in log.numbers:
        named = _WANDB_COLUMN.fullmatch(column.key)
        # W&B adds its own row counter to each run when the chart has another axis.
        if not named or column.key == axis or named["key"] == "_step":
            continue
        mean = by_key.get(f"{named['run']} - {named['key']}")
        if not (named["bound"] and mean and np.array_equal(mean.values, column.values, equal_nan=True)):
            key = named["key"] + (named["bound"] or "")
            runs.setdefault(named["run"], []).append(dataclasses.replace(column, key=key))
    for key in log.texts.keys() - {axis}:
        log.file.reject("a column of text", key=key, fault=False)
    return [_log_of_run(log, run, columns, axis) for run, columns in runs.items()]


def _log_of_run(log: Log, run: str, columns: list[Series], axis: str) -> Log:
    """Return a log of one run's `columns` and the `axis` column, with only the entries where that run has values."""
    used = np.zeros(log.entries, bool)
    for column in columns:
        used[column.rows] = True
    entry = np.cumsum(used) - 1
    numbers = [
        Series(column.key, entry[column.rows[used[column.rows]]], column.values[used[column.rows]])
        for column in [*(column for column in log.numbers if column.key == axis), *columns]
    ]
    texts = {key: cells.filter(used) for key, cells in log.texts.items() if key == axis}
    lines = None if log.lines is None else log.lines[used]
    return Log(log.file, int(used.sum()), numbers, texts, lines, part=run)
