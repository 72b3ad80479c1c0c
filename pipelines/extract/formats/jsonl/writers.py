"""Handle the conventions of particular frameworks that write JSON logs, such as MMEngine, Ray and ms-swift."""

import re
from dataclasses import replace
from typing import Any

import numpy as np

from runlake.pipelines.extract.errors import NotALog
from runlake.pipelines.extract.file import File
from runlake.pipelines.extract.formats.jsonl import mmengine_run
from runlake.pipelines.extract.log import Log, Series, share_rows
from runlake.pipelines.model.arrays import Floats, Ints, Mask

EPISODE_LISTS = ("hist_stats.", "sampler_results.hist_stats.", "evaluation.hist_stats.")
"""The key prefixes of Ray's lists of recent episodes, in which positions have no meaning."""

# LLaMA-Factory, known by its step column, shortens one key.
_RENAMED = {("current_steps", "accuracy"): "rewards/accuracies"}
_TRACKER_FILES = re.compile(r"wandb-(summary|metadata|events)\.jsonl?|experiment_state-.*\.json|.*\.table\.json")
_MMENGINE_COPY = re.compile(r"\d{8}_\d{6}\.json")


def refuse_copies(file: File) -> None:
    """Raise `NotALog` for a file that only repeats or describes another log."""
    if _TRACKER_FILES.fullmatch(file.name):
        raise NotALog("it is a tracker's notes on a run, not the run's history")
    if _MMENGINE_COPY.fullmatch(file.name):
        original = f"{file.folder}/scalars.json"
        if any(other.path == original and other.listed.size for other in file.neighbours):
            raise NotALog("it repeats scalars.json")


def repeats_history(entry: dict[str, Any]) -> bool:
    """Return whether the entry is ms-swift's closing line, which repeats every earlier line."""
    return "log_history" in entry and "last_model_checkpoint" in entry


def apply_writer_conventions(log: Log) -> None:
    """Give a log from LLaMA-Factory, MMEngine or MMCV standard column names, its run's folder and validation steps."""
    columns = {column.key: column for column in log.numbers}
    for (marker, key), name in _RENAMED.items():
        if marker in columns and key in columns:
            columns[key].name = name
    mmengine_folder = mmengine_run(log.file.folder)
    log.log_dir = log.log_dir or mmengine_folder
    # Early versions of MMEngine log no `iter`. Their training lines are those with a learning rate.
    trained = columns.get("iter") or (columns.get("lr") if mmengine_folder else None)
    if trained and {"step", "data_time"} <= columns.keys():
        _place_mmengine_validation(log, columns["step"], trained.rows)
    elif {"epoch", "iter", "data_time"} <= columns.keys() and "mode" in log.texts:
        _place_mmcv_validation(log, columns["iter"])


def _place_mmengine_validation(log: Log, step: Series, training_rows: Ints) -> None:
    """Give MMEngine's validation lines the eval split, and the step that training had reached.

    Those lines have no `iter`, and by default their `step` is the epoch.
    """
    training = np.zeros(log.entries, np.bool_)
    training[training_rows] = True
    reached = _at_preceding(step, training[step.rows])
    columns = [replace(step, values=np.where(training[step.rows], step.values, np.maximum(step.values, reached)))]
    for column in log.numbers:
        if column.key == "epoch":
            columns.append(_with_validation_epochs(column, step, training))
        elif column.key not in ("step", "iter"):
            for kept, split in ((training[column.rows], None), (~training[column.rows], "eval")):
                columns.append(replace(column, rows=column.rows[kept], values=column.values[kept], split=split))
    log.numbers = share_rows(columns)


def _with_validation_epochs(epoch: Series, step: Series, training: Mask) -> Series:
    """Return `epoch`, extended to the validation lines whose `step` equals the epoch of the preceding line."""
    before = epoch.values[np.maximum(np.searchsorted(epoch.rows, step.rows) - 1, 0)]
    added = ~training[step.rows] & (step.values == before) & ~np.isin(step.rows, epoch.rows)
    rows = np.concatenate((epoch.rows, step.rows[added]))
    order = np.argsort(rows)
    return replace(epoch, rows=rows[order], values=np.concatenate((epoch.values, before[added]))[order])


def _place_mmcv_validation(log: Log, batch: Series) -> None:
    """Give MMCV 1's validation lines the last training `iter`. Their own is the number of validation batches."""
    training = np.array([mode != "val" for mode in log.texts["mode"].take(batch.rows).to_pylist()])
    batch.values = _at_preceding(batch, training)


def _at_preceding(counter: Series, training: Mask) -> Floats:
    """Return, for each value of `counter`, the latest value at or before it where `training` is set, or else 0."""
    last = np.maximum.accumulate(np.where(training, np.arange(len(training)), -1))
    return np.where(last >= 0, counter.values[last], 0)
