"""What a training's columns say of it as a whole: its params, its plan and how far it got."""

import math
import re
from collections.abc import Mapping, Sequence

import numpy as np

from runlake.pipelines.interpret.durations import runtime
from runlake.pipelines.interpret.sheet import Sheet, spread
from runlake.pipelines.interpret.summary import summary_facts
from runlake.pipelines.interpret.texts import Labels
from runlake.pipelines.interpret.vocabulary import CONFIG_PREFIX, STOP_FLAGS, role
from runlake.pipelines.readers.log import Column, Facts, Ints, Log, Param
from runlake.pipelines.training import Name, Training

# Keras counts these in iterations beside its epochs, and Lightning counts an evaluation's `_step` in its batches.
_OWN_COUNTER = re.compile(r"_vs_iterations$|^(val|test|eval).*_step(/.*)?$")


def describe(training: Training, sheet: Sheet, log: Log) -> Facts:
    facts = Facts(runtime_s=runtime(training.curves), max_steps=_planned_steps(training))
    curves = [curve for curve in training.curves.values() if not _OWN_COUNTER.search(curve.origins[0].key)]
    steps = [int(curve.step[-1]) for curve in curves or training.curves.values()]
    epochs = [float(curve.epoch[-1]) for curve in curves]
    if max(rows[-1] for rows in sheet.row_sets()) < len(sheet) - 1 and training.step_unit != "row":
        # The last entry only reports progress.
        steps.append(int(sheet.step[-1]))
        epochs += [] if sheet.epoch is None else [float(sheet.epoch[-1])]
    facts.last_step = max(steps, default=None)
    facts.last_epoch = max(filter(math.isfinite, epochs), default=None)
    if sheet.wall_time is not None and math.isfinite(earliest := np.fmin.reduce(sheet.wall_time)):
        facts.started_at = float(earliest)
    for flag, beside in STOP_FLAGS.items():
        stop = training.curves.get(Name("train", flag))
        if stop is not None and stop.value[-1] == 1 and any(column.key == beside for column in log.numbers):
            facts.status = "finished"
    return facts.updated(summary_facts(training.curves))


def _planned_steps(training: Training) -> int | None:
    kind = f"planned_{training.step_unit}s"
    for key, value in training.params.items():
        if role(key).kind == kind and isinstance(value, int) and value > 0:
            first = min((int(curve.step[0]) for curve in training.curves.values()), default=1)
            # Epochs that count from 0 end one short of their number.
            return max(1, value - 1) if training.step_unit == "epoch" and first == 0 else value
    return None


def config_params(config: Sequence[Column], entries: int, parts: Sequence[Ints]) -> list[dict[str, Param]]:
    """For the entries of each training, the last value of each column of configuration."""
    params: list[dict[str, Param]] = [{} for _ in parts]
    for column in config:
        key = CONFIG_PREFIX.sub("", column.key)
        values = spread(column.rows, column.values, entries) if len(parts) > 1 else None
        for found, rows in zip(params, parts, strict=True):
            own = column.values if values is None else values[rows][~np.isnan(values[rows])]
            last = float((own if len(own) else column.values)[-1])
            found[key] = int(last) if last.is_integer() and abs(last) <= 2**53 else last
    return params


def text_params(texts: Mapping[str, Labels], parts: Sequence[Ints]) -> tuple[list[dict[str, Param]], set[str]]:
    """For the entries of each training, the text that stays the same in it; and the keys for which that always holds."""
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
