"""Runs every check on a training."""

from collections.abc import Iterable
from copy import deepcopy
from importlib import import_module
from itertools import islice

import numpy as np

from runlake.common.redaction import redact_message
from runlake.pipelines.checks.check import Check, Run, check
from runlake.pipelines.checks.finding import Finding, metric_columns
from runlake.pipelines.checks.summaries import RunSummary
from runlake.pipelines.checks.versions import CHECKS, check_plugins
from runlake.pipelines.model.plugins import Plugin, PluginError, blaming
from runlake.pipelines.model.rows import Row, from_rows, to_rows
from runlake.pipelines.model.training import Training
from runlake.schemas.stored import FINDINGS
from runlake.schemas.validation import validate

MAX_FINDINGS = 1000
"""The most findings that one check can give for one run."""

BUILT_IN = {
    kind: check(kind, version)(import_module(f"runlake.pipelines.checks.findings.{kind}").find)
    for kind, version in CHECKS.items()
}


def run_checks(
    training: Training, summary: RunSummary, kinds: Iterable[str] = CHECKS, failures: list[str] | None = None
) -> list[Row]:
    """Run the checks named in `kinds` on a training, and return the rows of `findings`.

    If `failures` is given, a check that raises adds a message there, and the other checks still run. Otherwise the
    error is raised.
    """
    shared = {name: getattr(summary, name) for name in ("token_counters", "losses", "loss_curves")}
    run = Run(**vars(training), summary=summary.run, metrics=summary.by_name, **shared)
    plugins = {plugin.name: plugin for plugin in check_plugins() if not plugin.problem}
    rows: list[Row] = []
    with np.errstate(all="ignore"):
        for kind in kinds:
            try:
                rows += _plugged_in(plugins[kind], run) if kind in plugins else _rows(BUILT_IN[kind], run)
            except Exception as error:
                if failures is None:
                    raise
                said = f"the check {kind} ({type(error).__name__}: {error}) failed"
                failures.append(str(error) if isinstance(error, PluginError) else said)
    return rows


def _rows(check: Check, run: Run) -> list[Row]:
    if hasattr(check.find, "validate"):
        from runlake.pipelines.checks.schema_failures import schema_failures

        found: Iterable[Finding] = schema_failures(check.find, check.severity, run)
    else:
        found = check.find(run) or ()
    rows = []
    for finding in islice(found, MAX_FINDINGS):
        if not isinstance(finding, Finding):
            raise TypeError(f"a check must yield a Finding, not {type(finding).__name__}")
        about = metric_columns(finding.metric) | {"step": finding.step, "message": finding.message}
        rows.append({"kind": check.kind, "severity": finding.severity} | about)
    return rows


def _plugged_in(plugin: Plugin, run: Run) -> list[Row]:
    # The plug-in gets a copy, so that it cannot change what is stored. The large point arrays are shared, but
    # read-only.
    curves = [*run.curves.values(), *run.replaced.values()]
    arrays = [array for each in curves for array in (each.step, each.value, each.epoch, each.wall_time, each.origin)]
    for array in arrays:
        array.flags.writeable = False
    with blaming(plugin):
        rows = _rows(plugin.target, deepcopy(run, {id(array): array for array in arrays}))
        if not rows:
            return []
        checked = validate(FINDINGS, from_rows(FINDINGS, [dict.fromkeys(FINDINGS.names, 0) | row for row in rows]))
        if len(checked.failures):
            raise ValueError(f"a finding is not valid: {checked.failures['reason'][0]}")
        found = to_rows(checked.data.select(list(rows[0])))
        return [row | {"message": redact_message(row["message"])} for row in found]
