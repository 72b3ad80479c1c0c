"""A pandera schema for a run's points, as a check."""

import re
from collections.abc import Iterator
from copy import copy
from typing import Any

import numpy as np
import pyarrow as pa

from runlake.pipelines.checks.check import Run
from runlake.pipelines.checks.finding import Finding, Severity, label
from runlake.pipelines.model.arrays import Ints
from runlake.pipelines.model.training import Curve
from runlake.schemas.validation import failures_of


def schema_failures(schema: Any, severity: Severity, run: Run) -> Iterator[Finding]:
    """Validate a run's points against a pandera schema, and yield a finding for each failed check or missing metric.

    The schema sees one row for each step, with `step` and a column `split/metric` for each metric that it names.
    """
    schema = schema.to_schema() if hasattr(schema, "to_schema") else schema
    curves: dict[str, Curve] = {}
    columns = {}
    for key, column in schema.columns.items():
        pattern = re.compile(key if column.regex else re.escape(key))
        names = [name for name in run.curves if pattern.fullmatch(name.metric) or pattern.fullmatch(label(name))]
        named = {label(name): run.curves[name] for name in names}
        curves |= named
        if key != "step" and column.required and not named:
            yield Finding(severity, f"The run has no {key}, which the schema requires.", key)
        for name in ["step"] if key == "step" else named:
            # Metrics are logged at different steps, so any of them can have gaps.
            own = columns[name] = copy(column)
            own.name, own.regex, own.nullable = name, False, True
    if not curves:
        return
    step = np.unique(np.concatenate([curve.step for curve in curves.values()]))
    table = pa.table({"step": step} | {name: _at(step, curve) for name, curve in curves.items()})
    for error in failures_of(type(schema)(columns, schema.checks), table):
        if error.reason_code.name != "DATAFRAME_CHECK":
            raise error  # The schema is at fault, as when it wants integers or its check raises.
        yield _finding(error, severity, curves, run.step_unit)


def _at(step: Ints, curve: Curve) -> pa.Array:
    at = curve.step.searchsorted(step).clip(max=len(curve) - 1)
    return pa.array(curve.value[at], mask=curve.step[at] != step)


def _finding(error: Any, severity: Severity, curves: dict[str, Curve], unit: str) -> Finding:
    name = error.schema.name if error.schema.name in curves else None
    rule, cases = f"{name or 'The run'} breaks the rule {error.check.error or error.check.name}", error.failure_cases
    # A rule that gives one answer for all points has no failing rows.
    if not isinstance(cases, pa.Table) or not len(cases):
        return Finding(severity, f"{rule}.", name)
    first = cases.slice(0, 1).to_pylist()[0]
    if name and "step" not in first:
        values = curves[name].value
        first["step"] = int(curves[name].step[np.isclose(values, first[name], 0, 0, equal_nan=True).argmax()])
    step = first.pop("step", None)
    shown = ", ".join(f"{key} is {value:.4g}" for key, value in first.items() if isinstance(value, float))
    where = f"{len(cases):,} of its points. At {unit} {step:,}, {shown}" if shown else f"{unit} {step:,}"
    return Finding(severity, f"{rule} at {where}.", name, step)
