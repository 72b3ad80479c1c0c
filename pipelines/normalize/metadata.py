"""Derive from a training's columns what holds for all of it: its params, its planned steps and how far it got."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from runlake.pipelines.extract.log import Log, Series
from runlake.pipelines.model.arrays import Ints, to_dense
from runlake.pipelines.model.training import Name, Param, RunMetadata, Training
from runlake.pipelines.model.vocabulary import CONFIG_PREFIX, STOP_FLAGS, role
from runlake.pipelines.normalize.axes.durations import runtime
from runlake.pipelines.normalize.axes.units import has_own_counter
from runlake.pipelines.normalize.log_table import LogTable
from runlake.pipelines.normalize.summary import summary_metadata
from runlake.pipelines.normalize.texts import Labels


def infer_metadata(training: Training, table: LogTable, log: Log) -> RunMetadata:
    """Derive a training's last step and epoch, start time, runtime, planned steps and status from its entries."""
    metadata = RunMetadata(runtime_s=runtime(training.curves))
    curves = [curve for curve in training.curves.values() if not has_own_counter(curve.origins[0].key, log)]
    steps = [int(curve.step[-1]) for curve in curves or training.curves.values()]
    epochs = [float(curve.epoch[-1]) for curve in curves]
    if max(rows[-1] for rows in table.row_sets()) < len(table) - 1 and training.step_unit != "row":
        # The last entry only reports progress.
        steps.append(int(table.step[-1]))
        epochs += [] if table.epoch is None else [float(table.epoch[-1])]
    metadata.last_step = max(steps, default=None)
    metadata.last_epoch = max(filter(math.isfinite, epochs), default=None)
    if table.wall_time is not None and math.isfinite(earliest := np.fmin.reduce(table.wall_time)):
        metadata.started_at = float(earliest)
    if training.step_unit == "step":
        metadata.max_steps = _logged_plan(training.params, metadata.last_step or 0)
    for flag, companion_key in STOP_FLAGS.items():
        stop = training.curves.get(Name("train", flag))
        if stop is not None and stop.value[-1] == 1 and any(column.key == companion_key for column in log.numbers):
            metadata.status = "finished"
    return metadata.updated(summary_metadata(training.curves))


def _logged_plan(params: Mapping[str, Param], last_step: int) -> int | None:
    """Return the planned number of steps that a column states, or None.

    A total that `last_step` exceeds by more than one is ignored: the 100 of `5/100` can be the length of an epoch.
    """
    plans = (value for key, value in params.items() if role(key).kind == "planned_steps")
    return next((value for value in plans if isinstance(value, int) and value >= max(1, last_step - 1)), None)


def config_params(config: Sequence[Series], entries: int, parts: Sequence[Ints]) -> list[dict[str, Param]]:
    """Return each training's params from the `config` columns, taking the last value among its entries.

    `parts` has the entry indices of each training, and `entries` is the length of the log.
    """
    params: list[dict[str, Param]] = [{} for _ in parts]
    for column in config:
        key = CONFIG_PREFIX.sub("", column.key)
        values = to_dense(column.rows, column.values, entries) if len(parts) > 1 else None
        for found, rows in zip(params, parts, strict=True):
            own = column.values if values is None else values[rows][~np.isnan(values[rows])]
            last = float((own if len(own) else column.values)[-1])
            found[key] = int(last) if last.is_integer() and abs(last) <= 2**53 else last
    return params


def text_params(texts: Mapping[str, Labels], parts: Sequence[Ints]) -> tuple[list[dict[str, Param]], set[str]]:
    """Return each training's params from the text columns that are constant in it, and the keys that vary in none.

    `parts` has the entry indices of each training.
    """
    params: list[dict[str, Param]] = [{} for _ in parts]
    constant = set(texts)
    for key, (codes, values) in texts.items():
        for found, rows in zip(params, parts, strict=True):
            own = np.zeros(1, np.int64) if len(values) == 1 else codes[rows][codes[rows] >= 0]
            if len(own) and own.min() == own.max():
                found[CONFIG_PREFIX.sub("", key)] = values[own[0]]
            elif len(own):
                constant.discard(key)
    return params, constant
