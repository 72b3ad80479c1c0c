"""Puts a log that counts epochs on the axis of a run that counts steps."""

from dataclasses import replace

import numpy as np

from runlake.pipelines.link.compare.alignment import on_other_axis
from runlake.pipelines.model.arrays import Ints
from runlake.pipelines.model.training import Curves, Training, first_step, last_step


def in_unit_of(run: Training, other: Training) -> Training | None:
    """Convert `other` to the step unit of `run`, moving each epoch to the last step that `run` logged in it.

    Return None if `run` does not record the epochs needed.
    """
    if not run.curves or not other.curves:
        return None
    if other.step_unit == run.step_unit:
        return other
    main = max(run.curves.values(), key=len)
    if other.step_unit != "epoch" or not (np.diff(main.epoch, prepend=0) >= 0).all():
        return None
    epochs = _epochs(other)
    ends = np.searchsorted(main.epoch, epochs, side="right") - 1
    return _moved(other, epochs, main.step[ends]) if ends[0] >= 0 and np.diff(ends).all() else None


def spread_over(run: Training, other: Training) -> Training | None:
    """Spread the epochs of `other` evenly over the steps of `run`, or return None if their units do not allow it.

    This is the last resort for a merge that the user asked for. Epochs 0 to 49 are 50 epochs. Epochs 0 to 50 are too,
    if 50 divides the steps: epoch 0 is then the untrained model.
    """
    if (run.step_unit, other.step_unit) != ("step", "epoch") or not run.curves or not other.curves:
        return None
    steps, last = max(run.metadata.last_step or 0, last_step(run.curves)), last_step(other.curves)
    from_zero = int(first_step(other.curves) == 0 and (not last or steps % last != 0 or steps % (last + 1) == 0))
    epochs = _epochs(other)
    ends = np.rint((epochs + from_zero) * (steps / (last + from_zero))).astype(np.int64)
    return _moved(other, epochs, ends) if np.diff(ends).all() else None


def _epochs(training: Training) -> Ints:
    return np.unique(np.concatenate([curve.step for curve in (*training.curves.values(), *training.replaced.values())]))


def _moved(training: Training, epochs: Ints, steps: Ints) -> Training:
    def moved(curves: Curves) -> Curves:
        return {
            name: replace(curve, step=steps[np.searchsorted(epochs, curve.step)], epoch=curve.step.astype(float))
            for name, curve in curves.items()
        }

    metadata, checkpoints = training.metadata.without_steps(), on_other_axis(training.checkpoints, epochs, steps)
    return replace(
        training,
        curves=moved(training.curves),
        replaced=moved(training.replaced),
        metadata=metadata,
        checkpoints=checkpoints,
    )
