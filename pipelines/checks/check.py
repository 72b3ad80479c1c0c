"""The interface of a check, built in or from a plug-in, and the `Run` that it is given."""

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
    from runlake.pipelines.checks.totals import TokenCounter


@dataclass(eq=False, kw_only=True)
class Run(Training):
    """A training with its summaries, as a check sees it."""

    summary: Row
    """The columns of `runs` and `hyperparameters` that follow from the training alone."""
    metrics: dict[Name, Row]
    """Each curve's row of `run_metrics`."""
    token_counters: list[TokenCounter]
    losses: list[Name]
    loss_curves: list[LossCurve]
    """These three follow from `curves`, and are worked out once for all the built-in checks."""


Find = Callable[[Run], Iterable[Finding] | None]


class Check(NamedTuple):
    kind: str
    version: int
    find: Find | DataFrameSchema
    severity: Severity = "error"
    """The severity of the findings if `find` is a pandera schema. A function chooses its own."""


def check(kind: str, version: int, severity: Severity = "error") -> Callable[[Find | DataFrameSchema], Check]:
    """Return a decorator that makes a `Check` from a function of a `Run`, or from a pandera schema for a run's points.

    `kind` names the check's findings. `severity` applies only to a schema's failures. Increase `version` to have stored
    runs checked again.
    """
    return partial(Check, kind, version, severity=severity)
