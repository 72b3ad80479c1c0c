"""What a check is and what it is given, built in or not."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from runlake.pipelines.checks.finding import Finding, Severity
from runlake.pipelines.model.rows import Row
from runlake.pipelines.model.training import Name, Training

if TYPE_CHECKING:
    from pandera.pyarrow import DataFrameSchema

    from runlake.pipelines.checks.losses import LossCurve
    from runlake.pipelines.checks.totals import Counter


@dataclass(eq=False, kw_only=True)
class Run(Training):
    """A training with its summaries, as a check sees it."""

    summary: Row
    """The columns of `runs` and `hyperparameters` that follow from the training alone."""
    metrics: dict[Name, Row]
    """Each curve's row of `run_metrics`."""
    token_counters: list[Counter]
    losses: list[Name]
    loss_curves: list[LossCurve]
    """These three follow from `curves`, and are worked out once for all the built-in checks."""


Find = Callable[[Run], Iterable[Finding] | None]


class Check(NamedTuple):
    kind: str
    version: int
    find: Find | DataFrameSchema
    severity: Severity = "error"
    """Of a schema's failures."""


def check(kind: str, version: int, severity: Severity = "error") -> Callable[[Find | DataFrameSchema], Check]:
    """Make a check of a function of a run, or of a pandera schema for its points, whose failures have `severity`."""
    return partial(Check, kind, version, severity=severity)
