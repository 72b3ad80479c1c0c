"""Selects the training losses that should fall, and prepares them for the checks of a curve's shape."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from runlake.pipelines.checks.finding import finite_points
from runlake.pipelines.checks.goals import goal_of
from runlake.pipelines.model.arrays import Floats, Ints
from runlake.pipelines.model.training import LOSS, Name, Training
from runlake.pipelines.model.vocabulary import is_loss

# Metrics that mark reinforcement learning or a GAN, whose losses chase a moving target. Preference tuning (DPO, KTO)
# logs `rewards_chosen` and the like, but has an ordinary loss.
_MOVING_TARGET = re.compile(
    r"(?:^|_)(?:reward|rew|returns?|episodes?|episodic|policy|actor|critic|advantages?|clipfrac|clip_(?:ratio|fraction)"
    r"|approx_?kl|q_?values?|(?:avg|mean|max)_q|q_(?:mean|loss)|td_(?:error|loss)|exploration|epsilon|discriminator|generator|disc|adversarial|gan"
    r"|(?:[dg]|gen|dis|adv|value|vf|pg)_?loss|loss_?(?:[dg]|gen|dis|adv)|err_?[dg])(?:_|$)"
)
# A penalty is traded against the other parts of a loss, and rises in a healthy run.
_PENALTY = re.compile(
    r"(?:^|_)(?:kld?|commit(?:ment)?|vq|codebook|quant\w*|latent|reg|regulari[sz]ation|penalty|sparsity|balanc\w+|tv)(?:_|$)"
)


class LossCurve(NamedTuple):
    name: Name
    step: Ints
    value: Floats
    """All finite."""
    levels: Floats
    """The medians of about 20 equal windows of the curve."""

    @property
    def start(self) -> float:
        return float(self.value[:3].max())


def falling_losses(training: Training) -> list[Name]:
    """Return the training losses that should fall: `train/loss`, or else each partial loss that is not a penalty.

    A partial loss is one term of the total, such as `box_loss`. Reinforcement learning and GANs have none.
    """
    if has_moving_target(training):
        return []
    if LOSS in training.curves:
        return [LOSS]
    parts = [name for name in training.curves if name.split == "train" and is_loss(name.metric) and goal_of(name, {})]
    return [name for name in parts if not _PENALTY.search(name.metric)] or parts


def has_moving_target(training: Training) -> bool:
    """Tell whether the run is reinforcement learning or a GAN, whose loss does not say how good the model is."""
    return any(_marks_moving_target(name.metric) for name in training.curves)


@lru_cache(maxsize=1 << 16)
def _marks_moving_target(metric: str) -> bool:
    return bool(_MOVING_TARGET.search(metric))


def loss_curves(training: Training, losses: list[Name]) -> Iterator[LossCurve]:
    """Yield each of `losses` without its zeros and non-finite values, if at least five points remain."""
    for name in losses:
        step, value = finite_points(training.curves[name])
        if len(value) and value.min() == 0:
            # Zeros are placeholders, hidden NaN or rounding: none is a level that the loss reached.
            step, value = step[value != 0], value[value != 0]
        if len(value) >= 5:
            yield LossCurve(name, step, value, _levels(value))


def _levels(value: Floats) -> Floats:
    """Return the medians of about 20 equal windows of a curve, aligned so that the last window ends with the curve."""
    size = max(len(value) // 20, 3 if len(value) >= 12 else 1)
    parts = value[len(value) % size :].reshape(-1, size)[:, :: size // 500 + 1]
    return np.sort(parts, axis=1)[:, parts.shape[1] // 2]
