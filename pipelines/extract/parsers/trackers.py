"""Undo what trackers do to a log: they rename keys, add a step of their own, and mix media with the numbers."""

from collections import Counter
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from runlake.pipelines.extract.file import File
from runlake.pipelines.extract.log import Log, Series
from runlake.pipelines.extract.parsers.json_text import valid_unicode
from runlake.pipelines.model.arrays import Ints, change_mask
from runlake.pipelines.model.training import Param, RunMetadata
from runlake.pipelines.model.vocabulary import role

TRAINER_STEP = "train/global_step"
TRAINER_EPOCH = "train/epoch"
_TRAINER_SECTIONS = {"train": "", "eval": "eval_", "test": "test_"}

# In order of preference. The Trainer's and Lightning's always count steps; a short name may count batches instead.
_SURE_STEPS = (TRAINER_STEP, "trainer/global_step")
_GLOBAL_STEPS = ("global_step", "global_steps", "training/global_step")
_SHORT_STEPS = ("step", "__step", "train/step", "train_step", "steps", "iter", "iteration", "train/iter", "num_updates")


class Media(Counter[str]):
    """How many images, tables, histograms and texts were logged under each key."""

    def remove_from(self, entry: dict[str, Any]) -> dict[str, Any]:
        """Return the entry without its media, and count those. Media are objects with a `_type`, such as images."""
        if dict not in map(type, entry.values()) and "._type" not in "".join(entry):
            return entry
        keys = [
            key.removesuffix("._type")
            for key, value in entry.items()
            if key.endswith("._type") or (type(value) is dict and "_type" in value)
        ]
        if not keys:
            return entry
        self.update(keys)
        inside = tuple(f"{key}." for key in keys)
        return {key: value for key, value in entry.items() if not f"{key}.".startswith(inside)}

    def reject_all(self, file: File) -> None:
        if self:
            names = valid_unicode(", ".join(self))
            file.reject("not scalars: images, histograms, text", raw=names, count=self.total(), fault=False)


def are_trainer_arguments(params: Mapping[str, Param]) -> bool:
    return "per_device_train_batch_size" in params and "logging_steps" in params


def planned_metadata(params: Mapping[str, Param]) -> RunMetadata:
    """Return the planned steps and save interval if `params` are a Hugging Face Trainer's arguments."""

    def count(key: str) -> int | None:
        # `max_steps` is -1 when epochs set the length, and `save_steps` can be a fraction of it.
        digits = str(params.get(key)).removesuffix(".0")
        return int(digits) or None if digits.isascii() and digits.isdigit() and len(digits) < 19 else None

    if not are_trainer_arguments(params):
        return RunMetadata()
    by_steps = params.get("save_strategy", "steps") == "steps"
    return RunMetadata(max_steps=count("max_steps"), save_steps=count("save_steps") if by_steps else None)


def restore_trainer_names(log: Log) -> None:
    """Restore each series' name from before the Trainer sent it to a tracker.

    The Trainer reports `eval_x` as `eval/x`, `test_x` as `test/x`, and anything else under `train/`.
    """
    for column in log.numbers:
        section, _, rest = column.key.partition("/")
        if rest and section in _TRAINER_SECTIONS:
            column.name = _TRAINER_SECTIONS[section] + rest


def take_logged_step(log: Log, declared: Collection[str] = ()) -> bool:
    """Replace the tracker's step, which counts logging calls, by a step column that the training logged, if any.

    Return whether it was replaced. `declared` are the keys that the script named as the axes of its charts.
    """
    columns = {column.key: column for column in log.numbers}
    counts_calls = log.step is not None and bool((np.diff(log.step) == 1).all())
    axes = sorted(columns.keys() & declared, key=lambda key: (-len(np.unique(columns[key].values)), key))
    epochs = [key for key in axes if role(key).kind == "epoch"]
    fallbacks = (*_SHORT_STEPS, *epochs) if counts_calls else ()
    for key in (*_SURE_STEPS, *(key for key in axes if key not in epochs), *_GLOBAL_STEPS, *fallbacks):
        step = _carried_forward(columns[key], log.entries) if key in columns else None
        if step is None or (key not in _SURE_STEPS and _merges_points(log, columns[key], step)):
            continue
        if key not in (*_SURE_STEPS, *_GLOBAL_STEPS) and (np.diff(step) < 0).any():
            continue
        log.step, log.step_unit = step, "epoch" if key in epochs else "step"
        log.numbers = [column for column in log.numbers if column.key != key]
        if key == TRAINER_STEP:
            restore_trainer_names(log)
        return True
    return False


def number_calls_after_trainer(log: Log) -> None:
    """Renumber from 0 the steps of each curve that a script logged after the Trainer had finished.

    W&B gives all those later calls the Trainer's last step.
    """
    # Each of the Trainer's own calls has the epoch.
    ends = [column.rows[-1] for column in log.numbers if column.key == TRAINER_EPOCH]
    if not ends or log.step is None:
        return
    later = [column.rows for column in log.numbers if column.rows[0] > ends[0] and len(column.rows) > 1]
    for rows in sorted(later, key=len):
        if not change_mask(log.step[rows])[1:].all():
            log.step[rows] = np.arange(len(rows))


def _carried_forward(column: Series, entries: int) -> Ints | None:
    """Return each entry's step: its value in `column`, or else the last one before.

    Return None unless all are counts.
    """
    values = column.values
    if not ((values >= 0) & (values < 2**63) & (values == np.floor(values))).all():
        return None
    steps = np.append(0, values.astype(np.int64))
    return steps[np.searchsorted(column.rows, np.arange(entries), side="right")]


def _merges_points(log: Log, counter: Series, step: Ints) -> bool:
    """Return whether using `counter` as the step would give some key several values at one step."""
    doubtful = np.ones(log.entries, dtype=bool)
    if counter.key in _GLOBAL_STEPS:
        doubtful[counter.rows] = False
    others = (column.rows for column in log.numbers if column is not counter and "epoch" not in column.key)
    return any((doubtful[rows] & ~change_mask(step[rows])).any() for rows in others)
