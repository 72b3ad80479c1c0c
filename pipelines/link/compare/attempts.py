"""Compares an earlier and a later record from one logger, to tell whether they are attempts at one training."""

from typing import NamedTuple

import numpy as np

from runlake.pipelines.model import points
from runlake.pipelines.model.arrays import same
from runlake.pipelines.model.training import LOSS, Curves, Name, Training, first_step, last_step

REPORTED_LOSS = Name("summary", "train_loss")


class Overlap(NamedTuple):
    agreeing: int
    """How many points are equal in both records."""
    conflict: int | None
    """The first step at which they differ."""

    @property
    def agrees(self) -> bool:
        return self.agreeing > 0 and self.conflict is None


def overlap(first: Training, second: Training, whole_histories: bool = False) -> Overlap:
    """Count the points on which two logs agree, and find the first step at which they conflict.

    A point that either log marks as replaced counts as agreeing. With `whole_histories`, each log should hold every
    step so far, so a loss that only one has within their common range is a conflict too.
    """
    ours = points.without(renamed_like(first.curves, second.curves), second.replaced)
    theirs = points.without(second.curves, first.replaced)
    agreeing = points.count(first.curves) - points.count(ours) + points.count(second.curves) - points.count(theirs)
    conflicts = []
    for name in ours.keys() & theirs.keys():
        here, there = points.shared_steps(ours[name], theirs[name])
        agree = same(ours[name].value[here], theirs[name].value[there])
        agreeing += int(agree.sum())
        conflicts += ours[name].step[here[~agree][:1]].tolist()
    if whole_histories and LOSS in ours and LOSS in theirs:
        steps = first.curves[LOSS].step, second.curves[LOSS].step
        lone = np.intersect1d(np.setxor1d(*steps), np.union1d(ours[LOSS].step, theirs[LOSS].step))
        begin, end = max(steps[0][0], steps[1][0]), min(steps[0][-1], steps[1][-1])
        conflicts += lone[(lone >= begin) & (lone <= end)][:1].tolist()
    return Overlap(agreeing, min(conflicts, default=None))


def same_history(first: Training, second: Training) -> bool:
    """Return whether two saved states, such as two `trainer_state.json` files, are of one training.

    They are if one continues the other, or both continue one checkpoint.
    """
    same_plan = first.metadata.max_steps == second.metadata.max_steps
    if not first.curves or not second.curves:
        return same_plan
    agreeing, conflict = overlap(first, second, whole_histories=True)
    if conflict is None or not agreeing:
        return agreeing > 0
    return same_plan and not end_apart(first, second) and any(saved_before(each, conflict) for each in (first, second))


def saved_before(training: Training, step: int) -> bool:
    """Return whether the training saved a checkpoint before `step`, and no earlier than its first logged loss."""
    # An evaluation before training is the same for all runs of one model, so it proves nothing.
    began = int(training.curves[LOSS].step[0]) if LOSS in training.curves else max(first_step(training.curves), 1)
    saved = [checkpoint.step for checkpoint in training.checkpoints]
    if training.metadata.save_steps and training.metadata.save_steps > 0:
        saved.append((step - 1) // training.metadata.save_steps * training.metadata.save_steps)
    return any(began <= each < step for each in saved)


def repeats(earlier: Training, later: Training) -> bool:
    """Return whether `later` shares points with `earlier`, and conflicts at most at the last step of `earlier`."""
    if not earlier.curves or not later.curves:
        return not earlier.curves
    agreeing, conflict = overlap(earlier, later)
    logged_again = conflict == last_step(earlier.curves) > first_step(earlier.curves)
    return agreeing > 0 and (conflict is None or logged_again)


def end_apart(first: Training, second: Training) -> bool:
    """Return whether both trainings report a final loss, and the two differ.

    Both then ran to the end, so neither is an abandoned attempt of the other.
    """
    ours, theirs = (each.curves.get(REPORTED_LOSS) for each in (first, second))
    return (
        ours is not None
        and theirs is not None
        and not points.equal_at_precision(ours.value[-1:], theirs.value[-1:]).all()
    )


def begins_later(earlier: Training, later: Training) -> bool:
    """Return whether `later` starts at a higher step than `earlier` does, as a resume from a checkpoint would."""
    if earlier.step_unit != later.step_unit or not later.curves:
        return not later.curves
    shared = earlier.curves.keys() & later.curves.keys()
    if not shared:
        return first_step(later.curves) > last_step(earlier.curves)
    began = [first_step({name: each.curves[name] for name in shared}) for each in (earlier, later)]
    return began[1] > began[0]


def renamed_like(curves: Curves, model: Curves) -> Curves:
    """Rename `curves` to the metric names that `model` uses for the same logged keys.

    A new column or alias can change a key's metric name between two readings of one log.
    """
    names: dict[str, list[Name]] = {}
    for name, curve in model.items():
        for key in {origin.key for origin in curve.origins}:
            names.setdefault(key, []).append(name)
    renamed: Curves = {}
    for name, curve in curves.items():
        offered = [each for each in names.get(curve.origins[0].key, ()) if each.split == name.split]
        renamed[offered[0] if offered and name not in offered else name] = curve
    return renamed if len(renamed) == len(curves) else curves
