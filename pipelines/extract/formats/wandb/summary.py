"""A W&B run's summary: the values that were set on it directly, such as a best or a test score."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from runlake.pipelines.extract.log import Log, Series
from runlake.pipelines.extract.parsers import trackers
from runlake.pipelines.extract.parsers.json_text import check_nesting, valid_unicode

_TRAINER_KEYS = frozenset(
    ("train_runtime", "train_samples_per_second", "train_steps_per_second", "train_loss", "total_flos")
)
"""The Trainer takes these out of its last entry and sets them on the summary, just before it logs the rest."""


class Summary:
    def __init__(self) -> None:
        self._values: dict[str, tuple[int, Any]] = {}
        """By dotted key: how many history entries came before the value was set, and the value."""
        self._parents: set[str] = set()

    @property
    def has_trainer_ended(self) -> bool:
        return "train_runtime" in self._values

    def update(self, key: str, value: Any, entries_before: int) -> None:
        self.remove(key)
        check_nesting(value)
        for name, leaf in _leaves(key, value):
            self._values[name] = entries_before, leaf
            self._parents.update(name[:at] for at, letter in enumerate(name) if letter == ".")

    def remove(self, key: str) -> None:
        self._values.pop(key, None)
        if key in self._parents:
            self._values = {name: value for name, value in self._values.items() if not name.startswith(f"{key}.")}

    def add_to(self, log: Log, logged: set[str]) -> None:
        """Add the summary's numbers to the log, except for the keys in `logged`, which the history already has."""
        media = tuple(key.removesuffix("_type") for key in self._values if key.endswith("._type"))
        by_trainer = any(column.name for column in log.numbers)
        for key, (entries_before, value) in self._values.items():
            if value is None or key in logged or f"{key}.0" in logged or key.startswith(media):
                continue
            if type(value) not in (int, float, bool):
                log.file.reject("a summary value that is not a number", key=key, fault=False)
                continue
            if not log.entries:
                log.entries, log.step, log.wall_time = 1, np.zeros(1, np.int64), np.full(1, np.nan)
            in_entry = by_trainer and key in _TRAINER_KEYS and entries_before < log.entries
            row = np.array([entries_before if in_entry else _last_entry(log)])
            log.numbers.append(Series(key, row, np.array([value], np.float64), split=None if in_entry else "summary"))


def _last_entry(log: Log) -> int:
    """Return the index of the entry that ends the run: the Trainer's last, if any, since later calls count from 0."""
    epochs = (int(column.rows[-1]) for column in log.numbers if column.key == trackers.TRAINER_EPOCH and column.name)
    return next(epochs, log.entries - 1)


def _leaves(key: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict):
        for name, item in value.items():
            yield from _leaves(f"{key}.{valid_unicode(name)}", item)
    else:
        yield key, value
