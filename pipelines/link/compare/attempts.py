"""Two records of one logger, an earlier and a later: are they the same training?"""

from typing import NamedTuple

import numpy as np

from runlake.pipelines.model import points
from runlake.pipelines.model.arrays import same
from runlake.pipelines.model.training import LOSS, Curves, Name, Training, first_step, last_step

REPORTED_LOSS = Name("summary", "train_loss")


class Overlap(NamedTuple):
    agreeing: int
    """How many points both have."""
    conflict: int | None
    """The first step at which they differ."""

    @property
    def agrees(self) -> bool:
        return self.agreeing > 0 and self.conflict is None


def overlap(first: Training, second: Training, whole_histories: bool = False) -> Overlap:
    """Compare two records. A point that either knows to be replaced is common history, not a conflict.

    Records that are `whole_histories` also differ where only one of them has a loss.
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
    """Whether two saved states are of one training: one continues the other, or both continue one checkpoint."""
    same_plan = first.metadata.max_steps == second.metadata.max_steps
    if not first.curves or not second.curves:
        return same_plan
    agreeing, conflict = overlap(first, second, whole_histories=True)
    if conflict is None or not agreeing:
        return agreeing > 0
    return same_plan and not end_apart(first, second) and any(saved_before(each, conflict) for each in (first, second))


def saved_before(training: Training, step: int) -> bool:
    """Whether a checkpoint that holds some of the history was saved before `step`."""
    # An evaluation before training is the same for all runs of one model, so it proves nothing.
    began = int(training.curves[LOSS].step[0]) if LOSS in training.curves else max(first_step(training.curves), 1)
    saved = [checkpoint.step for checkpoint in training.checkpoints]
    if training.metadata.save_steps and training.metadata.save_steps > 0:
        saved.append((step - 1) // training.metadata.save_steps * training.metadata.save_steps)
    return any(began <= each < step for each in saved)


def repeats(earlier: Training, later: Training) -> bool:
    """Whether `later` holds some of the same points, and differs at most at the last step of `earlier`."""
    if not earlier.curves or not later.curves:
        return not earlier.curves
    agreeing, conflict = overlap(earlier, later)
    logged_again = conflict == last_step(earlier.curves) > first_step(earlier.curves)
    return agreeing > 0 and (conflict is None or logged_again)


def end_apart(first: Training, second: Training) -> bool:
    """Whether each has a closing summary of its own. Neither is then an abandoned attempt: they only share a seed."""
    ours, theirs = (each.curves.get(REPORTED_LOSS) for each in (first, second))
    return ours is not None and theirs is not None and not points.roughly(ours.value[-1:], theirs.value[-1:]).all()


def begins_later(earlier: Training, later: Training) -> bool:
    """Whether `later` begins past the first step, as a training does that was resumed from a checkpoint."""
    if earlier.step_unit != later.step_unit or not later.curves:
        return not later.curves
    shared = earlier.curves.keys() & later.curves.keys()
    if not shared:
        return first_step(later.curves) > last_step(earlier.curves)
    began = [first_step({name: each.curves[name] for name in shared}) for each in (earlier, later)]
    return began[1] > began[0]


def renamed_like(curves: Curves, model: Curves) -> Curves:
    """`curves` under the names that `model` gives their keys, which a new column or a new alias can change."""
    names: dict[str, list[Name]] = {}
    for name, curve in model.items():
        for key in {origin.key for origin in curve.origins}:
            names.setdefault(key, []).append(name)
    renamed: Curves = {}
    for name, curve in curves.items():
        offered = [each for each in names.get(curve.origins[0].key, ()) if each.split == name.split]
        renamed[offered[0] if offered and name not in offered else name] = curve
    return renamed if len(renamed) == len(curves) else curves
