"""Finds the keys whose steps count something other than the run's do, such as batches in a run that counts epochs."""

import re
from dataclasses import replace

import numpy as np

from runlake.pipelines.extract.log import Log
from runlake.pipelines.model.training import Curve, Training
from runlake.pipelines.model.vocabulary import planned_unit, split_words

_KERAS_ITERATIONS = re.compile(r"batch_.+|evaluation_.+_vs_iterations")
_LIGHTNING_BATCHES = re.compile(rf"{split_words('eval', 'test')}.*_step(/.*)?")


def has_own_counter(key: str, log: Log) -> bool:
    return may_have_own_counter(key, by_epoch=log.step is not None and log.step_unit == "epoch")


def may_have_own_counter(key: str, by_epoch: bool) -> bool:
    return (_KERAS_ITERATIONS if by_epoch else _LIGHTNING_BATCHES).fullmatch(key) is not None


def set_batch_keys_apart(training: Training) -> None:
    """In a run that counts epochs, a key that runs far past the last one counts batches. Its points have no epoch."""
    ends = {name: int(curve.step[-1]) for name, curve in training.curves.items()}
    if not ends or max(ends.values()) <= 2 * (min(ends.values()) + 1):
        return
    known = [end for name, end in ends.items() if "epoch" in training.curves[name].origins[0].key.lower()]
    known += [plan for key, plan in training.params.items() if planned_unit(key) == "epoch" and isinstance(plan, int)]
    epochs = [end for end in ends.values() if known and end <= 2 * (max(known) + 1)]
    if not epochs or max(epochs) == max(ends.values()):
        return
    training.metadata.last_step, training.metadata.last_epoch = max(epochs), float(max(epochs))
    for name, curve in training.curves.items():
        if ends[name] > max(epochs):
            training.curves[name] = replace(curve, epoch=np.broadcast_to(np.nan, len(curve)))


def unit_of(curve: Curve, training: Training) -> str:
    """What the curve's steps count."""
    return "step" if training.step_unit == "epoch" and np.isnan(curve.epoch[-1]) else training.step_unit
