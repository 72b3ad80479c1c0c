"""What a run's other metrics say about a loss that looks wrong."""

import re

from runlake.pipelines.checks.finding import median, noise_of
from runlake.pipelines.checks.goals import goal_of, words_of
from runlake.pipelines.model.arrays import Floats
from runlake.pipelines.model.training import Name, Training
from runlake.pipelines.model.vocabulary import is_loss

_ONE_SIDED = frozenset({"precision", "prec", "recall", "sensitivity", "specificity"})
_OF_A_RANKING = frozenset({"average", "at", "top"})
_CUTOFF = re.compile(r"(?i)@ ?[\dk]|prec[15](?!\d)")
_OF_ALL = frozenset({"overall", "macro", "micro", "weighted", "mean", "avg", "total", "rate", "score"})


def is_score(name: Name, training: Training) -> bool:
    """Tell whether a metric with a goal measures the model's overall quality. A loss, precision or recall does not.

    Precision or recall at a cut-off does: `Prec@1` is top-1 accuracy, while `precision_1` is that of class 1.
    """
    words = words_of(name.metric)
    has_cutoff = not words.isdisjoint(_OF_A_RANKING) or _CUTOFF.search(training.curves[name].origins[0].key)
    return not is_loss(name.metric) and (words.isdisjoint(_ONE_SIDED) or bool(has_cutoff))


def is_overall(metric: str) -> bool:
    """Tell whether a metric is named as a score alone, such as `macro_f1`, with no word for a class or a subset."""
    return all(word in _OF_ALL or goal_of(Name("eval", word), {}) for word in metric.split("_"))


def ends_above(value: Floats, level: float) -> bool:
    """Tell whether the median of a curve's last three values is above `level` by clearly more than its noise."""
    return len(value) >= 3 and median(value[-3:]) - level > max(4 * noise_of(value), 0.01 * abs(level))
