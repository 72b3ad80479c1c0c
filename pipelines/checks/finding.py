"""What every check returns, built in or not, and the few tools that they share."""

from typing import Literal, NamedTuple

import numpy as np

from runlake.pipelines.model.arrays import Floats, Ints, Mask
from runlake.pipelines.model.rows import Row
from runlake.pipelines.model.training import Curve, Name
from runlake.schemas.stored import SPLITS

Severity = Literal["info", "warning", "error"]


class Finding(NamedTuple):
    severity: Severity
    message: str
    metric: tuple[str, str] | str | None = None
    """A key of `Run.curves`, or `split/metric`, or a metric alone."""
    step: int | None = None


def metric_columns(metric: tuple[str, str] | str | None) -> Row:
    """Convert a finding's `metric` to the columns `split` and `metric`. A bare name gets no split."""
    if isinstance(metric, str):
        split, _, name = metric.partition("/")
        return {"split": split, "metric": name} if name and split in SPLITS else {"split": None, "metric": metric}
    return dict(zip(("split", "metric"), metric or (None, None), strict=True))


def label(name: Name) -> str:
    return f"{name.split}/{name.metric}"


def finite_points(curve: Curve) -> tuple[Ints, Floats]:
    finite = np.isfinite(curve.value)
    return (curve.step, curve.value) if finite.all() else (curve.step[finite], curve.value[finite])


def stretches(mask: Mask) -> tuple[Ints, Ints]:
    """Return the start and the exclusive end index of each run of true values in `mask`."""
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False))
    return edges[::2], edges[1::2]


def median(values: Floats) -> float:
    # np.median takes ten times as long on the short windows that most calls have.
    ordered = np.sort(values)
    return float(ordered[(len(ordered) - 1) // 2] / 2 + ordered[len(ordered) // 2] / 2)


def noise_of(values: Floats) -> float:
    """Estimate a curve's standard deviation about its trend from consecutive differences, robustly against outliers."""
    stride = len(values) // 2000 + 1
    changes = values[1::stride] - values[:-1:stride]
    # For normal noise, the median absolute deviation of a difference is 0.954 standard deviations.
    return median(np.abs(changes - median(changes))) / 0.954
