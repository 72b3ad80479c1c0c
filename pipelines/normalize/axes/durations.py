"""Parse durations that are written as text, and derive a training's runtime from its time column."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from runlake.pipelines.model.arrays import Floats, fall_indices
from runlake.pipelines.model.training import Curve, Curves, Name
from runlake.pipelines.model.vocabulary import ELAPSED_TIMES, ROW_TIMES, TIME_WORDS, TIMES, snake
from runlake.pipelines.normalize.naming.names import read_key
from runlake.pipelines.normalize.texts import extract_groups, first_text, to_numbers

_NUMBER = r"\d+(?:\.\d+)?"
_DURATION = (
    rf"^(?:(?P<days>{_NUMBER}) ?d(?:ays?)?,? ?)?(?:(?P<hours>{_NUMBER}) ?h(?:ours?|rs?)? ?)?"
    rf"(?:(?P<minutes>{_NUMBER}) ?m(?:in(?:ute)?s?)? ?)?(?:(?P<seconds>{_NUMBER}) ?s(?:ec(?:ond)?s?)? ?)?"
    rf"(?:(?P<millis>{_NUMBER}) ?ms)?(?:(?:(?P<hh>\d+):)?(?P<mm>\d+):(?P<ss>{_NUMBER}))?$"
)
_SECONDS = {"days": 86400, "hours": 3600, "minutes": 60, "seconds": 1, "millis": 1e-3, "hh": 3600, "mm": 60, "ss": 1}
_TIMERS = {
    stem + unit: stem
    for stem in (*ELAPSED_TIMES, *TIMES, *ROW_TIMES)
    for unit in ("", "_s", "_sec", "_secs", "_seconds")
    if stem + unit != "epoch"
}
_RANKS = {metric: rank for rank, metric in enumerate(_TIMERS)}
# detectron2 and MMEngine log this beside a `time` that is the mean of one iteration.
_BESIDE_ITERATION_TIME = Name("train", "data_time")


def read_durations(key: str, texts: pa.Array) -> Floats | None:
    """Parse cells such as `9 days, 20:43:40` or `1h 2m 3s` into seconds. Return None if they are not durations.

    They are not unless the column's name, `key`, has a word for time.
    """
    first = first_text(texts)
    if TIME_WORDS.isdisjoint(snake(key).split("_")) or not first or not re.match(_DURATION, first):
        return None
    parts = extract_groups(texts, _DURATION)
    seconds: Floats = np.sum([to_numbers(parts[name], "0") * scale for name, scale in _SECONDS.items()], axis=0)
    known = seconds[~np.isnan(seconds)]
    # A bare `time` that starts hours in and then creeps up is the time of day.
    time_of_day = snake(key) == "time" and first.count(":") == 2 and len(known) > 1 and known[0] > 3600
    return None if time_of_day and _mostly_rises(known) and known[1] < 1.5 * known[0] else seconds


def runtime(curves: Curves) -> float | None:
    """Return the training time in seconds according to the best time curve, or None if there is none."""
    timers = [name for name in curves if name.metric in _RANKS and _times_training(name, curves[name])]
    if not timers:
        return None
    metric = min((name.metric for name in timers), key=_RANKS.__getitem__)
    parts = [curves[name] for name in timers if name.metric == metric]
    if metric == "time" and _BESIDE_ITERATION_TIME in curves:
        total = float(np.nansum(parts[0].value * np.diff(parts[0].step, prepend=0)))
    else:
        total = _total_seconds(_TIMERS[metric], _values_by_step(parts))
    return total if 0 < total < np.inf else None


def _times_training(name: Name, curve: Curve) -> bool:
    """Return whether a time curve measures training. `eval_runtime`, for example, measures one evaluation."""
    return name.split != "summary" and read_key(curve.origins[0].key).split is None


def _values_by_step(curves: Sequence[Curve]) -> Floats:
    """Return the finite values of all `curves`, ordered by step."""
    seconds = curves[0].value
    if len(curves) > 1:
        joined = Curve.union(curves)
        seconds = joined.value[np.lexsort((joined.value, joined.step))]
    return seconds[np.isfinite(seconds)]


def _total_seconds(metric: str, seconds: Floats) -> float:
    """Return the runtime in a time column: the sum of per-row times, or of each attempt's last elapsed time.

    The column's name, `metric`, helps to tell which of the two it holds.
    """
    if not len(seconds):
        return 0
    falls = fall_indices(seconds)
    named_elapsed = metric in ELAPSED_TIMES and (not len(falls) or _mostly_rises(seconds))
    # H2O and torch-ac call the elapsed time `duration`.
    if metric == "duration" and len(seconds) > 3 and not len(falls) and seconds[-1] > 3 * seconds[0]:
        return float(seconds[-1])
    if metric not in ROW_TIMES and (named_elapsed or _is_elapsed(seconds)):
        return float(seconds[falls - 1].sum() + seconds[-1])
    return float(seconds.sum())


def _mostly_rises(seconds: Floats) -> bool:
    moves = np.diff(seconds)
    return bool(np.count_nonzero(moves > 0) >= 2 * np.count_nonzero(moves < 0) and (moves > 0).any())


def _is_elapsed(seconds: Floats) -> bool:
    """Return whether the values behave like elapsed time: they only rise, apart from restarting at a resume."""
    moves = np.diff(seconds)
    if not _mostly_rises(seconds):
        return False
    # Durations in whole seconds mostly repeat, and may never happen to fall.
    if 2 * np.count_nonzero(moves) <= len(moves) and 2 * seconds[0] > seconds[-1]:
        return False
    # After a resume, elapsed time is about one row's worth again. A duration falls to many times its usual change.
    return bool((seconds[1:][moves < 0] <= 3 * np.median(moves[moves > 0])).all())
