"""Curves whose metric only their file's name gives, such as `train` and `val`, or `adam` and `sgd`, in `losses.csv`."""

import math
import re
import statistics
from collections.abc import Mapping, Sequence

from runlake.pipelines.extract.detection.detect import metric_named_by
from runlake.pipelines.extract.file import File
from runlake.pipelines.model import layout
from runlake.pipelines.model.vocabulary import (
    PRINTED_SCORES,
    is_measurement,
    is_metric,
    is_progress,
    names_a_part,
    singular,
    snake,
)

_HISTORY = re.compile(r"(?:^|_)(?:train(?:ing)?_(?:history|curves?)|learning_curves?)(?:$|_)")
_SETTING_AND_VALUE = re.compile(r"([^\W\d][^\d=]*)[_= ]\d[-\d.e]*")
_COORDINATES = ("x", "y", "z")
_LEAST_POINTS = 5


def metric_of(file: File) -> str | None:
    """Return the word for a metric in the file's name, as `loss` for `losses.csv`, or None if it has no single one."""
    words = [singular(word) for word in snake(layout.stem(file.path)).split("_")]
    found = set(filter(is_measurement, words))
    return found.pop() if len(found) == 1 and is_measurement("_".join(words)) else None


def runs_of(file: File, curves: Mapping[str, Sequence[float]]) -> dict[str, dict[str, str]]:
    """Group curves whose metric is in the file's name into runs, as `{run label: {column name: metric key}}`.

    In `losses.csv`, the columns `train` and `val` are one run, while `adam` and `sgd` are two. Return an empty dict if
    the columns are not such curves.
    """
    if swept := swept_metric(file, list(curves)):
        return {name: {name: swept} for name in curves} if _are_curves(curves) else {}
    metric = metric_of(file) or ("value" if _HISTORY.search(snake(layout.stem(file.path))) else None)
    if (
        not metric
        or not curves
        or any(is_metric(singular(name)) or is_progress(name) or name.lower() in _COORDINATES for name in curves)
    ):
        return {}
    if not _are_curves(curves):
        return {}
    if any(map(names_a_part, curves)):
        return {"": {name: f"{name} {metric}" for name in curves}}
    return {name if len(curves) > 1 else "": {name: singular(metric_named_by(file) or metric)} for name in curves}


def swept_metric(file: File, names: Sequence[str]) -> str | None:
    """Return the metric in a name such as `lr_loss.csv`, if the columns are values of a setting, such as `lr_0.1`.

    `names` are the columns' names. Return None for any other table.
    """
    settings = {found and snake(found[1]) for found in map(_SETTING_AND_VALUE.fullmatch, names)}
    if len(names) < 2 or len(settings) > 1 or not (setting := settings.pop()):
        return None
    if is_measurement(setting) or names_a_part(setting) or is_progress(setting):
        return None
    stem = f"_{snake(layout.stem(file.path))}_"
    rest = singular(stem.replace(f"_{setting}_", "_").strip("_"))
    return rest if f"_{setting}_" in stem and (is_measurement(rest) or rest in PRINTED_SCORES) else None


def _are_curves(curves: Mapping[str, Sequence[float]]) -> bool:
    return all(len(values) >= _LEAST_POINTS for values in curves.values()) and any(map(has_trend, curves.values()))


def has_trend(values: Sequence[float], least_correlation: float = 0.6) -> bool:
    """Return whether the values mostly rise or mostly fall, by rank correlation.

    Whole numbers never count as a trend.
    """
    values = list(filter(math.isfinite, values))
    if len(set(values)) < 2 or all(float(value).is_integer() for value in values):
        return False
    ranks = sorted(range(len(values)), key=values.__getitem__)
    return abs(statistics.correlation(range(len(values)), ranks)) > least_correlation
