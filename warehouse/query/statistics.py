"""Statistics for sweeps: whether one group of runs is really better than another, and which params mattered.

These are plain functions of numbers, so that any front end can call them.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

SIGNIFICANCE = 0.05
MIN_RUNS = 8
"""With fewer runs, some param fits the ranking by chance too often for any result to be significant."""

_SHUFFLES = 999
_MAX_RUNS = 2000
_MAX_LEVELS = 20
_MAX_IMPORTANT = 8
_NEGLIGIBLE = 1e-8

Matrix = NDArray[np.float64]


class Sample(NamedTuple):
    size: int
    mean: float
    spread: float
    """The sample standard deviation."""


class Importance(NamedTuple):
    name: str
    share: float
    """The share of the variance in the runs' ranks that it explains beyond the params before it."""
    p_value: float
    """How often the best of all params explains as much of a shuffled metric."""
    varies_with: list[str]
    """The params that vary in step with it, so that any of them may be the cause."""


def confidence_interval(sample: Sample) -> tuple[float, float]:
    """Return Student's 95% interval for the mean of at least two values."""
    margin = _critical_t(sample.size - 1) * sample.spread / math.sqrt(sample.size)
    return sample.mean - margin, sample.mean + margin


def welch_p_value(first: Sample, second: Sample) -> float:
    """Return the two-sided p-value of Welch's test that two samples of at least two values have the same mean."""
    errors = [each.spread / math.sqrt(each.size) for each in (first, second)]
    if not (error := math.hypot(*errors)):
        return float(first.mean == second.mean)
    weights = ((own / error) ** 4 / (each.size - 1) for own, each in zip(errors, (first, second), strict=True))
    return _two_tails((first.mean - second.mean) / error, 1 / sum(weights))


def importances(params: Mapping[str, Sequence[object]], values: Sequence[float]) -> list[Importance]:
    """Find the params that explain the order of `values`, the most important first.

    `values` has each run's metric, and `params` each param's setting in each run, or None where it is unknown.

    Params are chosen one at a time, each by how much it explains of what the earlier ones leave. A param is chosen only
    if it explains more than the best of all params does in 95% of shuffles (Westfall and Young's max-T test), so a
    metric that depends on no param names one in at most 5% of sweeps, however many params there are. Infinite values
    are allowed, since only ranks count. Effects that need two params together are not found.
    """
    random = np.random.default_rng(0)
    runs = np.sort(random.permutation(len(values))[:_MAX_RUNS])
    if len(runs) < MIN_RUNS:
        return []
    residual = _centred(_ranks(np.asarray(values, float)[runs]))
    total = float(residual @ residual)
    bases = {name: _basis(_design([settings[at] for at in runs])) for name, settings in params.items()}
    bases = {name: basis for name, basis in bases.items() if basis.size}
    found: list[Importance] = []
    explained = np.empty((len(runs), 0))
    while bases and len(found) < _MAX_IMPORTANT and residual @ residual > _NEGLIGIBLE * total:
        # The first row is the metric as it is. The others shuffle what is still unexplained (Freedman and Lane).
        rows = np.vstack([residual, random.permuted(np.tile(residual, (_SHUFFLES, 1)), axis=1)])
        name, p_value = _strongest(bases, rows - rows @ explained @ explained.T)
        if p_value > SIGNIFICANCE:
            break
        basis = bases.pop(name)
        fitted = basis @ (basis.T @ residual)
        residual, explained = residual - fitted, np.hstack([explained, basis])
        bases = {other: _basis(each - basis @ (basis.T @ each)) for other, each in bases.items()}
        absorbed = [other for other, each in bases.items() if not each.size]
        bases = {other: each for other, each in bases.items() if each.size}
        found.append(Importance(name, float(fitted @ fitted) / total, p_value, absorbed))
    return found


def _strongest(bases: Mapping[str, Matrix], rows: Matrix) -> tuple[str, float]:
    """Return the param that best explains the first row, and its p-value: the share of rows with as high a best score.

    The first row is the real metric, and the others are shuffles of it. `bases` has each param's design matrix, as
    orthonormal columns.
    """
    sizes = np.maximum((rows**2).sum(axis=1), _NEGLIGIBLE)
    shares = np.column_stack([((rows @ basis) ** 2).sum(axis=1) / sizes for basis in bases.values()])
    # A param with more levels explains more by chance. The cube root is nearly normal (Wilson and Hilferty), so
    # standardizing it puts all params on one scale.
    roots = np.cbrt(shares)
    scores = (roots - roots.mean(axis=0)) / np.maximum(roots.std(axis=0), _NEGLIGIBLE)
    best = scores.max(axis=1)
    is_best = scores[0] >= best[0] - _NEGLIGIBLE
    return list(bases)[int(is_best.argmax())], float(np.mean(best >= best[0] - _NEGLIGIBLE))


def _design(settings: Sequence[object]) -> Matrix:
    """Return the centred design matrix of one param: linear and quadratic ranks for numbers, or else one-hot levels.

    A run that lacks the param gets each column's mean.
    """
    is_known = np.array([each is not None for each in settings])
    known = [each for each in settings if each is not None]
    counts = Counter(known)
    if len(counts) > 3 and all(isinstance(each, int | float) for each in counts):
        # A parabola finds an optimum inside the range, and ranks make a logarithmic scale as good as a linear one.
        place = _centred(_ranks(np.array(known, float))) / len(known)
        columns = [place, place**2]
    else:
        repeated = [level for level, count in counts.most_common(_MAX_LEVELS) if count > 1]
        columns = [np.array([each == level for each in known], float) for level in repeated]
    design = np.zeros((len(settings), len(columns)))
    for at, column in enumerate(columns):
        design[is_known, at] = _centred(column)
    return design


def _basis(columns: Matrix) -> Matrix:
    """Return orthonormal columns that span the same space."""
    vectors, lengths, _ = np.linalg.svd(columns, full_matrices=False)
    return np.asarray(vectors[:, lengths > _NEGLIGIBLE])


def _centred(values: Matrix) -> Matrix:
    return np.asarray(values - values.mean())


def _ranks(values: Matrix) -> Matrix:
    """Rank from 1. Equal values share the mean of their ranks."""
    _, level, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray((np.cumsum(counts) - (counts - 1) / 2)[level])


@cache
def _critical_t(freedom: int) -> float:
    low, high = 0.0, 16.0
    for _ in range(50):
        middle = (low + high) / 2
        low, high = (middle, high) if _two_tails(middle, freedom) > SIGNIFICANCE else (low, middle)
    return high


def _two_tails(t: float, freedom: float) -> float:
    """Return the probability that Student's t is further from 0 than `t`."""
    return _incomplete_beta(freedom / 2, 0.5, freedom / (freedom + t * t))


def _incomplete_beta(a: float, b: float, x: float) -> float:
    """Evaluate the regularized incomplete beta function by its continued fraction, from the last term backwards."""
    if not 0 < x < 1:
        return float(x >= 1)
    if x > (a + 1) / (a + b + 2):
        return 1 - _incomplete_beta(b, a, 1 - x)
    fraction = 1.0
    for m in range(200, 0, -1):
        even = m * (b - m) * x / ((a + 2 * m - 1) * (a + 2 * m))
        odd = -(a + m - 1) * (a + b + m - 1) * x / ((a + 2 * m - 2) * (a + 2 * m - 1))
        fraction = 1 + odd / (1 + even / fraction)
    log_beta = math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)
    return math.exp(a * math.log(x) + b * math.log1p(-x) - log_beta) / (a * fraction)
