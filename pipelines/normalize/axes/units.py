"""Find the keys whose steps count in another unit than their run's, such as batches in a run that counts epochs."""

import re
from dataclasses import replace

import numpy as np

from runlake.pipelines.extract.log import Log
from runlake.pipelines.model.training import Curve, Training
from runlake.pipelines.model.vocabulary import planned_unit, split_words

_KERAS_ITERATIONS = re.compile(r"batch_.+|evaluation_.+_vs_iterations")
_LIGHTNING_BATCHES = re.compile(rf"{split_words('eval', 'test')}.*_step(/.*)?")


def has_own_counter(key: str, log: Log) -> bool:
    """Return whether `key` is one that Keras or Lightning logs against a batch counter instead of the log's step."""
    return may_have_own_counter(key, by_epoch=log.step is not None and log.step_unit == "epoch")


def may_have_own_counter(key: str, by_epoch: bool) -> bool:
    """Return whether `key` is named like a per-batch metric: one of Keras if `by_epoch`, and otherwise of Lightning."""
    return (_KERAS_ITERATIONS if by_epoch else _LIGHTNING_BATCHES).fullmatch(key) is not None


def set_batch_keys_apart(training: Training) -> None:
    """Clear the epochs of the curves whose steps go far past the last epoch, in a training that counts epochs.

    Those curves count batches. The training is changed in place, and its last step becomes the last real epoch.
    """
    ends = {name: int(curve.step[-1]) for name, curve in training.curves.items()}
    if not ends or max(ends.values()) <= 2 * (min(ends.values()) + 1):
        return
    epoch_counts = [end for name, end in ends.items() if "epoch" in training.curves[name].origins[0].key.lower()]
    epoch_counts += [
        plan for key, plan in training.params.items() if planned_unit(key) == "epoch" and isinstance(plan, int)
    ]
    epoch_ends = [end for end in ends.values() if epoch_counts and end <= 2 * (max(epoch_counts) + 1)]
    if not epoch_ends or max(epoch_ends) == max(ends.values()):
        return
    training.metadata.last_step, training.metadata.last_epoch = max(epoch_ends), float(max(epoch_ends))
    for name, curve in training.curves.items():
        if ends[name] > max(epoch_ends):
            training.curves[name] = replace(curve, epoch=np.broadcast_to(np.nan, len(curve)))


def unit_of(curve: Curve, training: Training) -> str:
    """Return what a curve's steps count, which can be `step` in a training that counts epochs."""
    return "step" if training.step_unit == "epoch" and np.isnan(curve.epoch[-1]) else training.step_unit
