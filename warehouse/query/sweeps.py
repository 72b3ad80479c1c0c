"""The query behind `runlake sweep`: which settings did best."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from runlake.errors import UsageError
from runlake.warehouse.query import measures, statistics, varying
from runlake.warehouse.query.definitions import literal
from runlake.warehouse.query.overview import Record, records
from runlake.warehouse.query.varying import HYPERPARAMETER_NAMES as _COLUMNS

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_SWEPT = "select run_id from swept"


def sweep(
    connection: DuckDBPyConnection,
    runs: str,
    metric: str | None,
    by: Sequence[str] | None,
    matters: varying.Matters,
    column_from: varying.ColumnFrom,
) -> Record:
    """Group the runs of the query `runs` by their settings, and judge the result. `sweep --json` prints this.

    The default `metric` is the loss or else the main metric, and the default `by` is all that varies. `matters` tells
    whether a param defines an experiment, and `column_from` which hyperparameter it feeds.
    """
    result: Record = {"metric": None, "by": list(by or ()), "groups": [], "left_out": 0, "partly_known": []}
    result |= {"winner_is_clear": None, "p_value": None, "importances": None}
    measured = f"select run_id from runs where points > 0 and run_id in ({runs})"
    if not (count := _count(connection, measured)):
        return result
    result["metric"] = _choose_runs(connection, measured, metric)
    result["left_out"] = count - _count(connection, _SWEPT)
    if by is None:
        result["by"], result["partly_known"] = varying.settings(connection, _SWEPT, matters, column_from)
    varying.require_params(connection, _SWEPT, result["by"])
    result["groups"] = groups = _groups(connection, result["by"])
    samples = list(map(_sample, groups))
    for group, sample in zip(groups, samples, strict=True):
        group["ci_low"], group["ci_high"] = statistics.confidence_interval(sample) if sample else (None, None)
    if len(groups) > 1 and samples[0] and samples[1]:
        result["p_value"] = statistics.welch_p_value(samples[0], samples[1])
        result["winner_is_clear"] = result["p_value"] < statistics.SIGNIFICANCE
    result["importances"] = _importances(groups, result["by"])
    for group in groups:
        del group["costs"]
    return result


def verdict(result: Record) -> str:
    """Return a sentence on whether a sweep's best group is significantly ahead, or "" if it has no rival."""
    groups, p_value = result["groups"], result["p_value"]
    if result["winner_is_clear"]:
        return f"The best group is ahead of the next by more than chance (p = {p_value:.2g})."
    if p_value is not None:
        return f"The best group cannot be told from the next (p = {p_value:.2g}). More seeds would show more."
    if len(groups) > 1 and groups[1]["mean"] is not None:
        return "The best group cannot be told from the next until each has two runs or more."
    return ""


def _count(connection: DuckDBPyConnection, runs: str) -> int:
    return int(connection.execute(f"select count(*) from ({runs})").fetchall()[0][0])


def _choose_runs(connection: DuckDBPyConnection, runs: str, metric: str | None) -> str:
    """Fill the temporary table `swept` with the runs that have the metric, and return the metric's full name.

    If the runs disagree on whether lower or higher is better, keep those with the commonest goal.
    """
    measure = measures.find_measure(connection, metric, runs) if metric else None
    if measure is None or measure.name == measures.MAIN:
        usual = measure.values if measure else measures.default_values(measures.LOSSES)
        if not (names := measures.names_by_use(connection, usual, runs)):
            raise UsageError(
                "These runs have no loss, and no metric of which it is known whether lower or higher is better. "
                "Name one with --metric. `runlake show RUN` lists a run's."
            )
        is_loss = measure is None and names[0] in measures.LOSSES
        measure = measures.metric_measure(min({*names} & {*measures.LOSSES}) if is_loss else names[0])
        if is_loss:
            runs = f"select run_id from ({usual}) where run_id in ({runs}) and name in {measures.LOSSES}"
    connection.execute(
        f"""
        create or replace temporary table swept as
        with measured as (
            select run_id, run, status, goal, value
            from runs join ({measure.values}) using (run_id)
            where run_id in ({runs})
        ),
        commonest as (
            select goal from measured where goal is not null group by goal order by count(*) desc, goal desc limit 1
        )
        select * replace ((from commonest) as goal) from measured where goal is null or goal = (from commonest)
        """
    )
    return measure.name


def _sample(group: Record) -> statistics.Sample | None:
    """Return the size, mean and spread of a group's finite values, or None if it has too few for a spread."""
    if group["spread"] is None or not math.isfinite(group["mean"]):
        return None
    return statistics.Sample(group["runs"] - group["non_finite"], group["mean"], group["spread"])


def _importances(groups: Sequence[Record], by: Sequence[str]) -> list[Record] | None:
    """Return the params that explain the ranking.

    Return None if there are too few runs, or most share their settings. `groups` come from `_groups`, and `by` names
    the settings that they were grouped by.
    """
    runs = [(group["settings"], cost) for group in groups for cost in group["costs"]]
    if len(runs) < statistics.MIN_RUNS or 2 * sum(group["runs"] == 1 for group in groups) <= len(runs):
        return None
    params = {name: [settings[name] for settings, _ in runs] for name in by}
    return [each._asdict() for each in statistics.importances(params, [cost for _, cost in runs])]


def _groups(connection: DuckDBPyConnection, by: Sequence[str]) -> list[Record]:
    """Group the runs in `swept` by the settings in `by`, best group first.

    A group's `costs` are its values, signed so that lower is better, with infinity for any that is not finite.
    """
    keys = [name for name in by if name not in _COLUMNS]
    # A param that is a number is one value however it was spelled.
    picked = "".join(
        f", max(number) filter (key = {literal(key)}) as number_{at}"
        f", max(params.value) filter (key = {literal(key)} and number is null) as text_{at}"
        f", bool_and(params.value in ('true', 'false')) filter (key = {literal(key)}) as is_flag_{at}"
        for at, key in enumerate(keys)
    )
    grouped = [name for name in by if name in _COLUMNS] + [f"number_{at}, text_{at}" for at in range(len(keys))]
    flags = [f"bool_and(is_flag_{at}) as is_flag_{at}" for at in range(len(keys))]
    rows = records(
        connection,
        f"""
        with picked as (
            select run_id {picked} from params where key in ({", ".join(map(literal, keys)) or "null"}) group by run_id
        ),
        scored as (
            select *, case when isfinite(value) then value end as score, if(goal = 'min', 1, -1) as sign
            from swept join hyperparameters using (run_id, run) left join picked using (run_id)
        )
        select {", ".join([*grouped, *flags, "count(*) as runs"])},
            count(*) filter (status in ('incomplete', 'failed')) as unfinished,
            count(*) - count(score) as non_finite,
            avg(score) as mean,
            stddev_samp(case when abs(score) < 1e150 then score end) as spread,
            first(score order by sign * score, run) as best,
            first(run order by sign * score, run) as best_run,
            list(coalesce(sign * score, 'inf'::double) order by run) as costs
        from scored
        {f"group by {', '.join(grouped)}" if grouped else ""}
        order by max(sign) * mean, best_run
        """,
    )
    return [
        {"settings": {name: row.pop(name) if name in _COLUMNS else _param(row, keys.index(name)) for name in by}} | row
        for row in rows
    ]


def _param(row: Record, at: int) -> object:
    number, text, is_flag = (row.pop(f"{name}_{at}") for name in ("number", "text", "is_flag"))
    if number is None:
        return text
    return bool(number) if is_flag else int(number) if number.is_integer() and abs(number) < 2**53 else number
