"""What a run's other metrics say about a loss that looks wrong."""

from runlake.pipelines.checks.finding import median, noise_of
from runlake.pipelines.checks.goals import goal_of, is_loss, words_of
from runlake.pipelines.model.arrays import Floats
from runlake.pipelines.model.training import Name

_ONE_SIDED = frozenset({"precision", "prec", "recall", "sensitivity", "specificity"})
_OF_A_RANKING = frozenset({"average", "at"})
_OF_ALL = frozenset({"overall", "macro", "micro", "weighted", "mean", "avg", "total", "rate", "score"})


def is_score(metric: str) -> bool:
    """Whether a metric with a goal can speak for the whole model. A worse one can have a better precision or recall."""
    words = words_of(metric)
    return not is_loss(metric) and (words.isdisjoint(_ONE_SIDED) or not words.isdisjoint(_OF_A_RANKING))


def is_overall(metric: str) -> bool:
    """Whether the name is that of a score alone, with no word for a class or a subset."""
    return all(word in _OF_ALL or goal_of(Name("eval", word), {}) for word in metric.split("_"))


def ends_above(value: Floats, level: float) -> bool:
    """Whether the last values are above `level` by more than their noise."""
    return len(value) >= 3 and median(value[-3:]) - level > max(4 * noise_of(value), 0.01 * abs(level))
