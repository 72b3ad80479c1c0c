"""Place a run's checkpoints on its axis. A step is certain only if the log allows no other.

A name can be read in several ways: `epoch_3.pt` may count from 0 or from 1, and Lightning's `step=` counts the updates
of every optimizer. One piece of code wrote a whole series of names, so a reading holds only if it fits all of them.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from runlake.pipelines.attach.checkpoint_clues import Timeline
from runlake.pipelines.model import layout
from runlake.pipelines.model.arrays import Floats
from runlake.pipelines.model.listing import is_url
from runlake.pipelines.model.saved import CheckpointLabel, is_repeated_name, label_of, series_of
from runlake.pipelines.model.saved_contents import SavedCheckpoint
from runlake.pipelines.model.segment import SAME_MOMENT_S
from runlake.pipelines.model.training import Checkpoint, Curve, Training

_MOST_OPTIMIZERS = 4
_MOST_LAG = 1.5
"""A name up to this many times the log's last step may have been saved before the log was flushed."""
_TIMINGS = re.compile(r"time|per_second|memory|tokens$")

_NO_STEP = "its name gives no step"
_AMBIGUOUS = "its name fits several steps"
_MISFIT = "its name does not fit the log"
_WRONG_SCORE = "the score in its name is not in the log"
_MAY_COUNT_SAVES = "its number may count saves or epochs"
_MAY_COUNT_OPTIMIZERS = "its name may count several optimizers"
_AHEAD = "the log has not got that far"
_NAME_REUSED = "its name was used twice"
_OTHER_STATE = "its name and its state disagree"
_WRONG_TIME = "its time does not fit the log"
_OUT_OF_ORDER = "it was not written in the order of steps"


class _Place(NamedTuple):
    step: int
    logged_step: int | None
    doubt: str | None = None


_Reading = Callable[[CheckpointLabel], list[_Place]]
"""One interpretation of checkpoint names. It returns the steps that a name could mean under it."""


def judge_checkpoints(run: Training, found: Mapping[str, SavedCheckpoint], written: float) -> list[Checkpoint]:
    """Return the run's checkpoints, with the step, doubt and contents filled in for those `found` on disk.

    `written` is when the run's log was last written. Steps from earlier loads are ignored, except those that a
    Trainer's state file gave.
    """
    listed = {each.path: each for each in run.checkpoints if each.on_disk and each.path in found}
    log = Timeline(run, written)
    series: defaultdict[tuple[str, str, bool], list[SavedCheckpoint]] = defaultdict(list)
    for path, checkpoint in listed.items():
        series[layout.parent(path), series_of(path), checkpoint.abandoned].append(found[path])
    for members in series.values():
        stated = {each.path: listed[each.path].step for each in members if each.has_state}
        for path, place in _place_series(members, stated, log).items():
            saved = found[path]
            listed[path] = listed[path]._replace(
                **place._asdict(), bytes=saved.bytes, has_weights=saved.has_weights, complete=saved.complete
            )
    return sorted((listed.get(each.path, each) for each in run.checkpoints), key=lambda each: (each.step, each.path))


def can_place(path: str, run: Training) -> bool:
    """Return whether the checkpoint's name has a step, epoch, number or role, and the run has real steps or epochs.

    A role is a word such as `best` or `last`. Row numbers are not real steps.
    """
    return bool(run.curves) and run.step_unit != "row" and any(each is not None for each in label_of(path))


def is_ahead(path: str, log: Timeline) -> bool:
    """Return whether the step or epoch in a checkpoint's name is past the log's end, counting from either 0 or 1."""
    label = label_of(path)
    if label.epoch is not None and log.epochs and (label.step is None or path.endswith(".ckpt")):
        return label.epoch > log.epochs[1] + (not path.endswith(".ckpt"))
    count = label.epoch if log.run.step_unit == "epoch" and label.step is not None else label.ordinal
    return count is not None and count > log.end + 1


def _place_series(members: Sequence[SavedCheckpoint], stated: Mapping[str, int], log: Timeline) -> dict[str, _Place]:
    paths = [each.path for each in members]
    if stated:
        return {path: _by_state(path, stated.get(path), log) for path in paths}
    if label_of(paths[0]).ordinal is None:
        places = {each.path: _by_role(each, len(members), log) for each in members}
    else:
        places = _by_number(paths, log)
    # A bucket's times are those of the upload.
    return places if is_url(paths[0]) else places | _doubts_by_time(members, places, log)


def _by_state(path: str, stated: int | None, log: Timeline) -> _Place:
    """Place a Trainer's checkpoint by the step that its state file or its name gives.

    Doubt it if the two differ. `stated` is the state file's step, or None if there is no such file.
    """
    named = layout.checkpoint_step(path)
    step = next((each for each in (stated, named, label_of(path).ordinal) if each is not None), log.end)
    if stated is None and named is None:
        return _Place(step, None, _NO_STEP)
    return _Place(step, step) if named in (None, step) else _Place(step, None, _OTHER_STATE)


def _by_number(paths: Sequence[str], log: Timeline) -> dict[str, _Place]:
    scores = {path: log.scores_in(path, paths) for path in paths}
    readings = [{path: read(label_of(path)) for path in paths} for read in _readings(paths[0], log)]
    judged = [path for path in paths if not _may_be_unflushed(label_of(path), log)]
    fitting = [each for each in readings if all(each[path] for path in judged)]
    shared_doubt = _doubt_of_series(paths, fitting, log)
    places = {}
    for path in paths:
        # A score that the log has at only one of the possible steps settles the matter, whatever the other names say.
        possible = {place for reading in (readings if scores[path] else fitting) for place in reading[path]}
        scored = {each for each in possible if all(score.is_logged_at(each.logged_step or 0) for score in scores[path])}
        doubt = None if scores[path] else shared_doubt
        if not possible:
            doubt = _AHEAD if is_ahead(path, log) else _MISFIT
        elif len(scored) != 1:
            doubt = doubt or (_AMBIGUOUS if scored else _WRONG_SCORE)
        places[path] = _Place(_estimate(path, readings, log), None, doubt) if doubt else scored.pop()
    return places


def _readings(path: str, log: Timeline) -> list[_Reading]:
    """Return the ways to turn a name like this path's into a step, the likeliest first.

    For example, `epoch_3.pt` may count epochs from 0 or from 1. The list is empty if the log cannot place such a name.
    """
    label, by_epoch = label_of(path), log.run.step_unit == "epoch"
    is_lightning = path.endswith(".ckpt") and ("=" in layout.basename(path) or None not in (label.step, label.epoch))
    if not by_epoch and label.step is not None and is_lightning:
        return [partial(_lightning_step, log, optimizers) for optimizers in range(1, _MOST_OPTIMIZERS + 1)]
    if not by_epoch and (label.step is not None or label.epoch is None):
        return [partial(_plain_step, log)]
    if log.epochs is None or (label.epoch is None and label.number is None):
        return []
    first = log.epochs[0]
    if is_lightning:
        shifts = [0]
    elif path.endswith((".h5", ".hdf5", ".keras")) and first == 0:
        shifts = [-1, 0] if label.epoch is None else [-1]  # Keras names epochs from 1, and logs them from 0.
    elif path.endswith(f"/weights/epoch{label.epoch}.pt") and first <= 1:
        shifts = [int(first)]  # Ultralytics names epochs from 0, and its later versions log them from 1.
    else:
        shifts = [0, -1] if first == 0 else [0, 1] if first <= 1 else [0, -1, 1]
    return [partial(_epoch, log, shift) for shift in shifts]


def _lightning_step(log: Timeline, optimizers: int, label: CheckpointLabel) -> list[_Place]:
    """Interpret Lightning's `step=`, which sums the updates of all `optimizers`, as a batch counted from 0.

    Return that one place, or an empty list if it does not fit the log.
    """
    step, rest = divmod(label.step or 0, optimizers)
    logged = max(step - 1, 0)
    if rest or _is_beyond(logged, log) or (optimizers > 1 and not log.is_evaluated(logged)):
        return []
    # A logger that is given the step by hand counts as the name does.
    logged = step if log.is_evaluated(step) and not log.is_evaluated(logged) else logged
    return [_Place(step, logged)] if label.epoch is None or log.may_be_in(logged, label.epoch, 0) else []


def _plain_step(log: Timeline, label: CheckpointLabel) -> list[_Place]:
    step = label.ordinal or 0
    logged = step - (not log.is_evaluated(step) and log.is_evaluated(step - 1))
    is_in_epoch = label.epoch is None or log.may_be_in(logged, label.epoch, 1)
    return [_Place(step, logged)] if is_in_epoch and not _is_beyond(logged, log) else []


def _epoch(log: Timeline, shift: int, label: CheckpointLabel) -> list[_Place]:
    named = label.number if label.epoch is None else label.epoch
    return [_Place(step, step) for step in log.steps_in((named or 0) + shift)]


def _is_beyond(step: int, log: Timeline) -> bool:
    return step > log.end + 1


def _may_be_unflushed(label: CheckpointLabel, log: Timeline) -> bool:
    """Return whether the name's step is only a little past the log's end, so the log may not be flushed yet."""
    step = label.step if label.epoch is not None else label.ordinal
    return log.run.step_unit == "step" and step is not None and log.end + 1 < step <= _MOST_LAG * (log.end + 1)


def _doubt_of_series(paths: Sequence[str], fitting: list[dict[str, list[_Place]]], log: Timeline) -> str | None:
    """Return a reason to doubt all the checkpoints of a series even if their names fit the log, or None.

    A series is the successive saves of one model. `fitting` has each path's possible steps under each way of reading
    the names that fits the log.
    """
    label = label_of(paths[0])
    if any(map(is_repeated_name, paths)):
        return _NAME_REUSED
    if label.epoch is None and label.step is not None and re.search(r"step=\d.*\.ckpt$", paths[0]):
        return _MAY_COUNT_OPTIMIZERS
    if label.step is not None or label.epoch is not None:
        return None
    # A bare number is on the run's axis only if the saves went on until the log's end.
    numbers = sorted(label_of(path).number or 0 for path in paths)
    gaps = [later - earlier for earlier, later in pairwise(numbers)]
    if log.run.step_unit == "step":
        return _MAY_COUNT_SAVES if 1 in gaps or numbers[-1] + max(gaps or numbers) < log.end else None
    reached = max((place.step for reading in fitting for places in reading.values() for place in places), default=-1)
    return _MAY_COUNT_SAVES if reached + max(gaps, default=1) <= log.end else None


def _estimate(path: str, readings: list[dict[str, list[_Place]]], log: Timeline) -> int:
    """Return a step to sort a doubtful checkpoint by: the likeliest reading's, or the name's, or the log's last.

    `readings` has each path's possible steps under each way of reading the names, likeliest first.
    """
    label = label_of(path)
    named = label.step if label.epoch is not None and log.run.step_unit == "step" else label.ordinal
    return next((reading[path][-1].step for reading in readings if reading[path]), log.end if named is None else named)


def _by_role(saved: SavedCheckpoint, namesakes: int, log: Timeline) -> _Place:
    """Place a checkpoint that is overwritten as the training goes on, such as `best.pt` or `last.pt`.

    `namesakes` counts the checkpoints with such a name, this one included. If there are several, the step is doubted.
    """
    role = label_of(saved.path).role
    if role == "best":
        steps = _best_steps(log.run)
        step, is_certain = (steps or [log.end])[0], len(set(steps)) == 1
    else:
        # Lightning rewrites `last.ckpt` only along with one of its best checkpoints, so it can be far from the last.
        step = log.end
        is_current = role != "final" and saved.modified >= log.written - SAME_MOMENT_S
        is_certain = is_current and log.is_evaluated(step) and not saved.path.endswith(".ckpt")
    return _Place(step, step) if is_certain and namesakes == 1 else _Place(step, None, _NO_STEP)


def _best_steps(run: Training) -> list[int]:
    """Return the best step by each metric that `best` may stand for. Ultralytics goes by mAP50-95."""
    curves = {name.metric: curve for name, curve in run.curves.items() if name.split == "eval"}
    fitness = [curve for metric, curve in curves.items() if "map50_95" in metric]
    if fitness and len({len(curve) for curve in fitness}) == 1:
        return [_step_of_highest(fitness[0], np.sum([curve.value for curve in fitness], axis=0))]
    signs = {"accuracy": 1, "accuracy_top1": 1, "loss": -1}
    steps = [
        _step_of_highest(curves[name], sign * curves[name].value) for name, sign in signs.items() if name in curves
    ]
    for metric, curve in curves.items() if steps else ():
        # Whichever way another metric points, it agrees only if one of its extremes is at that step.
        extremes = [_step_of_highest(curve, sign * curve.value) for sign in (1, -1)]
        if not _TIMINGS.search(metric) and steps[0] not in extremes:
            steps.append(extremes[0])
    return steps


def _step_of_highest(curve: Curve, values: Floats) -> int:
    return int(curve.step[np.where(np.isfinite(values), values, -np.inf).argmax()])


def _doubts_by_time(
    members: Sequence[SavedCheckpoint], places: Mapping[str, _Place], log: Timeline
) -> dict[str, _Place]:
    """Doubt the steps of the checkpoints whose file times contradict the log's clock or their order of steps.

    `places` has each checkpoint's step by path. Return the entries of it that must change.

    A higher step in an older file is what a second training in the same folder leaves behind.
    """
    certain = sorted((each for each in members if not places[each.path].doubt), key=lambda each: places[each.path].step)
    times = np.array([each.modified for each in certain])
    newest_so_far, oldest_to_come = np.maximum.accumulate(times), np.minimum.accumulate(times[::-1])[::-1]
    doubts = {}
    for saved, newest, oldest in zip(certain, newest_so_far, oldest_to_come, strict=True):
        place = places[saved.path]
        if not log.fits_time(place.logged_step or 0, saved.modified):
            doubts[saved.path] = _Place(place.step, None, _WRONG_TIME)
        elif max(newest - saved.modified, saved.modified - oldest) > SAME_MOMENT_S:
            doubts[saved.path] = _Place(place.step, None, _OUT_OF_ORDER)
    return doubts
