"""Recognize the entry that the Hugging Face Trainer logs when training ends, in whichever format it arrives."""

import numpy as np

from runlake.pipelines.extract.log import Series
from runlake.pipelines.model.arrays import Floats, Mask, last_true_index, mask_of, same
from runlake.pipelines.model.training import LOSS, Curves, Name, RunMetadata
from runlake.pipelines.normalize.log_table import LogTable
from runlake.pipelines.normalize.naming.names import summary_name

_END_KEYS = ("train_loss", "total_flos", "train_runtime", "train_samples_per_second", "train_steps_per_second")


def summary_entries(table: LogTable, cumulative: bool) -> Mask | None:
    """Mark the end-of-training entries and the evaluations that follow one at its step, or return None if none.

    `cumulative` says that the log is a saved history, such as `trainer_state.json`, where `train_loss` alone can mark
    the end.
    """
    keys = {summary_name(series.label): series for series in table.series}
    if "total_flos" not in keys and "train_runtime" not in keys and not (cumulative and "train_loss" in keys):
        return None
    has = {key: _entries_with(keys.get(key), len(table)) for key in ("loss", *_END_KEYS)}
    position = table.position()
    ends = _ends(has, position, cumulative)
    if not ends.any():
        return None
    end = last_true_index(ends)
    summary: Mask = (end >= 0) & (last_true_index(has["loss"]) < end) & same(position, position[end])
    # Loggers that write one number at a time put some of the entry's keys before the one that marks it.
    opening = np.any([has[key] for key in _END_KEYS], axis=0) & ~has["loss"]
    for _ in _END_KEYS:
        summary[:-1] |= summary[1:] & opening[:-1] & same(position[:-1], position[1:]) & ~has["train_loss"][:-1]
    return summary


def _entries_with(series: Series | None, entries: int) -> Mask:
    return np.zeros(entries, np.bool_) if series is None else mask_of(series.rows, entries)


def _ends(has: dict[str, Mask], position: Floats, cumulative: bool) -> Mask:
    """Mark the entries whose keys show that training ended. `has` marks, for each key, the entries that hold it."""
    # Early versions put `total_flos` in every training entry, and recent ones do so with `train_runtime`.
    ends = has["total_flos"] & ~has["loss"]
    if not ends.any():
        timed = has["train_runtime"] & (has["train_loss"] | has["train_samples_per_second"])
        ends = (has["train_loss"] if cumulative else timed) & ~has["loss"]
        # An evaluation on the training set has the same keys, but training carries on after it.
        end = last_true_index(ends)
        resumes = has["loss"] & (end >= 0) & (np.roll(last_true_index(has["loss"]), 1) < end)
        if (position[resumes] > position[end[resumes]]).any():
            return np.zeros_like(ends)
    # A table with these keys in row after row is using them as ordinary metrics.
    in_a_row = ends[1:] & ends[:-1] & (position[1:] > position[:-1])
    return np.zeros_like(ends) if in_a_row.any() else ends


def summary_metadata(curves: Curves) -> RunMetadata:
    """Return the status, runtime and FLOs of the end-of-training entry, unless training went on after it."""
    ends = {key: curve for key in _END_KEYS if (curve := curves.get(Name("summary", key))) is not None}
    if not ends or (LOSS in curves and curves[LOSS].step[-1] > max(curve.step[-1] for curve in ends.values())):
        return RunMetadata()
    last = {key: float(curve.value[-1]) for key, curve in ends.items() if 0 < curve.value[-1] < np.inf}
    return RunMetadata(status="finished", runtime_s=last.get("train_runtime"), total_flos=last.get("total_flos"))
