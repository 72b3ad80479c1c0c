"""Decide whether the columns that a reader found are a training log. All text formats use these rules.

A log has a measurement, such as a loss or score, that changes along an axis: a counter, or else the order of the rows.
"""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import pairwise
from typing import Any

import numpy as np

from runlake.pipelines.extract.errors import NotALog, Unreadable
from runlake.pipelines.extract.file import File
from runlake.pipelines.extract.log import Log
from runlake.pipelines.extract.parsers.cells import BLANKS, parse_number
from runlake.pipelines.model import layout
from runlake.pipelines.model import vocabulary as words
from runlake.pipelines.model.behaviour import is_counter
from runlake.pipelines.model.vocabulary import is_axis, is_loss, is_measurement, role, snake

Cells = Sequence[float | str | None]
Columns = Mapping[str, Cells]
"""The first cells under each name, in the file's order. Blank cells may be left out."""

SAMPLE_ROWS = 100
UNIX_SECONDS = 10**9
"""A number this large is a time since 1970, not a count."""

_BLANK = frozenset((None, *BLANKS))
_PLAIN = re.compile(r"[-+.0-9eE]*")
_DIGITS = re.compile(r"[-+]?[0-9]+(\.[0-9]+)?")
# `5/100`, `3.2 GB`, `[0.1, 0.2]`, `{'a': 1}` and `Epoch 3`.
_HOLDS_NUMBER = re.compile(r"[-+]?[0-9]\S*( ?/? \S+)?|([\[{(]|\w+\().*[0-9].*|(?i:epoch|step|iter)\w*\W*[0-9/]+")

Numbers = dict[str, list[float]]
"""The numbers found in each column's first cells, by column name."""


def check_columns(file: File, columns: Columns) -> None:
    """Raise `NotALog`, with the reason, unless these columns are a log's or the user's settings say that they are."""
    if not is_declared(file) and (reason := why_not_a_log(columns, is_part=_is_schedule_beside_metrics(file))):
        raise NotALog(reason)


def check_log(log: Log) -> None:
    """Raise `NotALog` unless the first entries of a parsed log pass `check_columns`."""
    columns: dict[str, Cells] = {} if log.step is None else {log.step_unit: log.step[:SAMPLE_ROWS].tolist()}
    columns |= {series.label: series.values[:SAMPLE_ROWS].tolist() for series in log.numbers}
    columns |= {key: cells[:SAMPLE_ROWS].to_pylist() for key, cells in log.texts.items() if key not in columns}
    check_columns(log.file, columns)


def check_understood(log: Log) -> None:
    """Raise `Unreadable` if a log's measurements were all parsed as text, so that it has only counters and times."""
    unread = [key for key in log.texts if is_measurement(key)]
    if unread and all(words.is_progress(series.key) for series in log.numbers) and not log.file.settings.group:
        cells = (cell for cell in log.texts[unread[0]][:SAMPLE_ROWS].to_pylist() if cell)
        raise Unreadable(
            f"it looks like a log, but {unread[0]} holds {next(cells, '')[:40]!r}. Write one number there."
        )


def metric_named_by(file: File) -> str | None:
    """Return the metric that the file's name gives to numbers without a key, such as `val_loss` for `val_loss.txt`.

    Return None if the name gives no metric.
    """
    stem = layout.stem(file.path)
    return stem if is_measurement(words.singular(stem)) or _is_schedule_beside_metrics(file) else None


def is_declared(file: File) -> bool:
    """Return whether the user's settings declare the file to be a log, so that detection is bypassed."""
    settings = file.settings
    return bool(settings.step or settings.group or settings.columns or settings.role)


def why_not_a_log(columns: Columns, *, is_part: bool = False) -> str | None:
    """Return the reason why these columns are not a training log, or None if they are one.

    `is_part` says that the file is one of a run's per-metric files, so that a schedule such as `lr` is enough.
    """
    cells = {name: [cell for cell in column if cell not in _BLANK and cell != name] for name, column in columns.items()}
    numbers = {name: _numbers(column) for name, column in cells.items()}
    measured = [name for name in cells if is_measurement(name) and (numbers[name] or _may_hold_numbers(cells[name]))]
    numbers = {name: found for name, found in numbers.items() if 2 * len(found) > len(cells[name]) or not cells[name]}
    axes = {name: values for name, values in numbers.items() if _is_counter(name, values, bool(measured))}
    if item := _row_subject(cells, numbers, axes, bool(measured)):
        return f"it has one row for each {item} rather than for each step"
    if not axes:
        return _why_not_a_curve(cells, numbers, [name for name in measured if name in numbers])
    if measured or is_part or _has_unnamed_measurement(cells, numbers, axes):
        return None
    return "it counts steps, but measures nothing of a training"


def _numbers(cells: Sequence[Any]) -> list[float]:
    # Most columns hold only plain numbers, which need no loop in Python.
    with suppress(TypeError, ValueError):
        if {float, int}.issuperset(map(type, cells)) or _PLAIN.fullmatch("".join(cells)):
            return list(map(float, cells))
    return [value for value in map(_number, cells) if value is not None]


@lru_cache(maxsize=1024, typed=True)
def _number(cell: float | str | None) -> float | None:
    if not isinstance(cell, str):
        return cell
    if cell.replace(".", "", 1).isdecimal():
        return float(cell)
    if (value := parse_number(cell, ".")) is not None:
        return value
    found = _HOLDS_NUMBER.fullmatch(cell[:100]) and _DIGITS.search(cell.replace(",", "."))
    return float(found[0]) if found else None


def _may_hold_numbers(cells: Cells) -> bool:
    """Return whether a column is still blank, as a validation loss is at first, or has numbers in an odd notation."""
    return not cells or re.search(r"[0-9]\.[0-9]", str(cells[0])) is not None


def _rises(values: list[float]) -> bool:
    return bool(values) and all(earlier < later for earlier, later in pairwise(values))


def _is_counter(name: str, values: list[float], beside_measurement: bool) -> bool:
    """Return whether a column is named like a step, epoch, batch or episode, and its values behave like one.

    `beside_measurement` says that the table also has a measured metric. The name is then mostly enough.
    """
    kind = role(name).kind
    if kind not in ("step", "epoch", "batch", "cycle") or (kind == "epoch" and values and values[0] > UNIX_SECONDS):
        return False
    # In the results of a sweep, `epochs` is how long each training was.
    if snake(name) == "epochs" and values and min(values) > 1:
        return is_counter(np.array(values)) and (_rises(values) or any(b - a == 1 for a, b in pairwise(values)))
    moves = [later > earlier for earlier, later in pairwise(values) if earlier != later]
    if beside_measurement or not moves:
        return beside_measurement or len(values) < 10 or kind == "epoch"
    return sum(moves) >= 0.7 * len(moves) or not any(moves) or len(moves) < 4


def _row_subject(cells: Columns, numbers: Numbers, axes: Numbers, measured: bool) -> str | None:
    """Return what each row describes, such as "example" or "run", or None if the rows may be steps.

    `axes` are the counter columns, and `measured` says whether any column is a measurement.
    """
    rows = max(map(len, cells.values()), default=0)
    is_counted = any(map(_rises, axes.values()))
    filled = [name for name, column in cells.items() if 2 * len(column) > rows]
    examples = sum(words.is_example(name) for name in filled)
    if not (is_counted and measured) and examples > (bool(axes) and (is_counted or measured)):
        return "example"
    steps = next(iter(axes.values()), [])
    strides = {later - earlier for earlier, later in pairwise(steps)}
    for index, name in enumerate(filled):
        key, column = snake(name), cells[name]
        if axes and not _may_tell_runs_apart(key):
            continue
        different = len(set(column))
        distinct, worded = different == len(column) == rows > 1, name not in numbers
        if not axes:
            if (index == 0 or worded) and distinct and words.SUBJECT.fullmatch(key):
                return key
            varies = different > max(1, len(column) // 10)
            if varies and (words.HYPERPARAMETER.fullmatch(key) or (worded and words.RUN_NAME.fullmatch(key))):
                return "run"
            is_label = worded and index == 0 and not (key in words.PHASE_KEYS or words.is_progress(name))
            if distinct and (is_label or words.REPEAT.fullmatch(key)):
                return "run"
        elif different > 1 and words.HYPERPARAMETER.fullmatch(key) and _are_training_lengths(steps):
            return "run"
        elif distinct and worded and words.RUN_NAME.fullmatch(key):
            # Runs that are logged side by side differ in their first rows too, but they share a step.
            if index == 0 or not (is_counted or strides == {0}):
                return "run"
        elif distinct and index == 0 and words.REPEAT.fullmatch(key) and len(strides - {0}) > 1:
            return "run"  # Each fold or seed is listed with its best epoch.
    return None


@lru_cache(maxsize=4096)
def _may_tell_runs_apart(key: str) -> bool:
    return any(names.fullmatch(key) for names in (words.HYPERPARAMETER, words.RUN_NAME, words.REPEAT))


def _are_training_lengths(epochs: list[float]) -> bool:
    """Return whether a counter column gives each training's length: it has at most two distinct values, all above 2."""
    return len({*epochs}) <= 2 < len(epochs) and min(epochs) > 2


def _why_not_a_curve(cells: Columns, numbers: Numbers, measured: list[str]) -> str | None:
    """Return why a table with no counter is not a log, or None if its column names alone show a training.

    `measured` are the names of the numeric columns that are named like measured metrics.
    """
    keys = set(map(snake, cells))
    others = [name for name in cells if not words.is_progress(name) and (name in numbers or "id" in keys)]
    of_training = any(is_loss(name) or "reward" in snake(name) or words.split_in(name) for name in measured)
    if not measured or not (3 * len(measured) > len(others) or (of_training and "id" not in keys)):
        return "it has no step that counts up, and few of its numbers are training metrics"
    lone = max(len(numbers[name]) for name in measured) == 1
    if keys & {"epochs", "support"} or (lone and not any(is_loss(key) or role(key).kind == "clock" for key in keys)):
        return "it holds final scores rather than a row for each step"
    return None


def _has_unnamed_measurement(cells: Columns, numbers: Numbers, axes: Numbers) -> bool:
    """Return whether a column with an unknown name, such as `CE`, may be a metric rather than another counter."""
    keys = set(map(snake, cells))
    if not (keys.isdisjoint(words.MESSAGE_KEYS) or keys.isdisjoint(words.SEVERITY_KEYS)):
        return False
    # `round` and `batch` count many things, so they need an outcome such as a score, in a table of numbers.
    scored = any(not words.OUTCOMES.isdisjoint(key.split("_")) for key in keys)
    if not any(map(is_axis, axes)) and not (scored and 3 * len(numbers) > 2 * len(cells)):
        return False
    unknown = [values for name, values in numbers.items() if not (words.is_progress(name) or words.is_schedule(name))]
    moving = [values for values in unknown if len(set(values)) > 1] or unknown
    return scored or any(not any(_is_linear(values, steps) for steps in axes.values()) for values in moving)


def _is_linear(values: list[float], steps: list[float]) -> bool:
    """Return whether `values` rise linearly with `steps`, as a count of samples does."""
    if len(values) != len(steps) or len(set(steps)) < 5 or values[-1] <= values[0] or steps[-1] == steps[0]:
        return False
    slope = (values[-1] - values[0]) / (steps[-1] - steps[0])
    errors = (value - values[0] - slope * (step - steps[0]) for value, step in zip(values, steps, strict=True))
    return max(map(abs, errors)) <= 1e-3 * (values[-1] - values[0])


def _is_schedule_beside_metrics(file: File) -> bool:
    """Return whether the file is named for a schedule and is beside a metric's file, as `lr.tsv` beside `loss.tsv`."""
    stem = layout.stem(file.path)
    return words.is_schedule(stem) and any(is_measurement(layout.stem(other.path)) for other in file.neighbours)
