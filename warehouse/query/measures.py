"""What runs are ranked by: a metric, a benchmark or each run's main metric, with one value for each run."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from typing import TYPE_CHECKING, NamedTuple

from runlake.errors import UsageError
from runlake.schemas.stored import FINAL_EVALUATION
from runlake.warehouse.query.definitions import literal

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

MAIN = "main"
LOSSES = ("eval/loss", "train/loss")
ALL_RUNS = "select run_id from runs"

# A final evaluation in a results file competes with those that were logged during training.
NAME = f"""
    if(split = 'summary' and regexp_matches(metric, '{FINAL_EVALUATION}'),
        'eval/' || regexp_replace(metric, '{FINAL_EVALUATION}', ''), split || '/' || metric)
"""
_BENCHMARK = "task || '/' || metric || if(filter = 'none', '', ',' || filter)"
_SPLIT_ORDER = ("eval", "test", "train", "summary")


class Measure(NamedTuple):
    """Something that runs can be ranked by: a metric, a benchmark score, or each run's main metric.

    A run's main metric is the one that was chosen to measure it best, and can differ by run.
    """

    name: str
    values: str
    """A query for `run_id, name, goal, value, best_value, last_value`, with at most one row for each run."""


def suggestion(name: str, names: Sequence[str], otherwise: str) -> str:
    close = get_close_matches(name, names) or [each for each in names if name.lower() in each.lower()][:3]
    return f"Did you mean {' or '.join(map(repr, close))}?" if close else otherwise


def find_measure(
    connection: DuckDBPyConnection, name: str, runs: str = ALL_RUNS, others: Iterable[str] = ()
) -> Measure:
    """Resolve a name that the user typed to a metric or benchmark of the runs in the query `runs`.

    `name` is `split/metric`, a bare metric, `main`, a benchmark's `task/metric`, or a task that has only one metric.
    `main` is each run's own main metric, from the table `main_metrics`. A bare metric prefers the evaluation split. An
    unknown or ambiguous name raises `UsageError`, and `others` are further names for that error to suggest.
    """
    rows = connection.execute(f"select distinct split, metric, {NAME} from run_metrics where run_id in ({runs})")
    known = sorted(rows.fetchall(), key=lambda row: (_SPLIT_ORDER.index(row[2].partition("/")[0]), row))
    wanted = name.lower()
    for split, metric, folded in known:
        if wanted in (folded, folded.partition("/")[2], folded.replace("/", "_", 1)):
            return metric_measure(folded)
        if wanted == f"{split}/{metric}":
            return Measure(wanted, _metric_values(f"split = 'summary' and metric = {literal(metric)}", literal(wanted)))
    if wanted == MAIN:
        return main_measure()
    benchmarks = _benchmarks(connection, runs)
    fitting = [each for each in benchmarks if wanted == each.name.lower()] or [
        each for each, spellings in benchmarks.items() if wanted in spellings
    ]
    if len(fitting) == 1:
        return fitting[0]
    if fitting:
        names = ", ".join(repr(each.name) for each in fitting[:10])
        raise UsageError(f"{name!r} fits several benchmark scores. Name one of them: {names}.")
    choices = [*dict.fromkeys(folded for *_, folded in known), *(each.name for each in benchmarks), *others]
    advice = suggestion(name, choices, "`runlake show RUN` lists a run's metrics and benchmarks.")
    raise UsageError(f"No run has a metric or benchmark {name!r}. {advice}")


def metric_measure(name: str) -> Measure:
    """Return the measure of a full `split/metric`, whether or not any run has it."""
    return Measure(name, _metric_values(f"{NAME} = {literal(name)}"))


def main_measure() -> Measure:
    return Measure(MAIN, _chosen_values(f"select run_id, {NAME} as name from main_metrics"))


def all_values(condition: str = "true") -> str:
    """Return a query for `run_id, name, goal, value` of each metric and benchmark whose `name` meets the condition."""
    return f"""
        select run_id, name, goal, value from ({_metric_values(condition)})
        union all
        select run_id, name, goal, value from ({benchmark_values(ALL_RUNS)}) where {condition}
    """


def names_by_use(connection: DuckDBPyConnection, values: str, runs: str) -> list[str]:
    """Return the names that `runs` have in the query `values`, the most common first."""
    sql = f"select name from ({values}) where run_id in ({runs}) group by name order by count(*) desc, name"
    return [name for (name,) in connection.execute(sql).fetchall()]


def default_values(losses: Sequence[str]) -> str:
    """Return a query like `Measure.values` for the default ranking: the first of `losses` that each run has.

    A run's main metric is used instead if the run has none of them, or if that metric `replaces_loss`.
    """
    return _chosen_values(
        f"""
        select run_id, arg_min(name, preference) as name
        from (
            select run_id, {NAME} as name, if(replaces_loss, 0, {len(losses) + 1}) as preference from main_metrics
            union all
            select run_id, {NAME} as name, list_position([{", ".join(map(literal, losses))}], name) from run_metrics
        )
        where preference is not null
        group by run_id
        """
    )


def benchmark_values(runs: str) -> str:
    """Return a query like `Measure.values`, with a row for each of `runs` and each benchmark score that it has.

    A run counts with its best checkpoint, and a checkpoint with its latest evaluation. Partial results do not count.
    Scores with different numbers of examples in the prompt are not comparable, so their names then end in `@N`.
    """
    return f"""
        with complete as (
            select *, {_BENCHMARK} as bare_name from benchmarks where partial is not true and run_id in ({runs})
        ),
        named as (
            select *,
                min(shots) over same < max(shots) over same as shots_differ,
                bare_name || if(shots_differ, '@' || coalesce(shots::text, '?'), '') as name,
                max(goal) over same as shared_goal
            from complete
            window same as (partition by bare_name)
        ),
        latest as (
            select * from named
            qualify row_number() over (
                partition by run_id, name, step, checkpoint, model_revision order by evaluated_at desc, path
            ) = 1
        )
        select run_id, name, shared_goal as goal, value, step, stderr, task, metric, bare_name, shots,
            case when shared_goal is not null and isfinite(value) then value end as best_value,
            first(value) over (partition by run_id, name order by step desc nulls first, evaluated_at desc)
                as last_value
        from latest
        qualify row_number() over (
            partition by run_id, name
            order by not isfinite(value), case shared_goal when 'min' then value when 'max' then -value end,
                step desc nulls first, evaluated_at desc
        ) = 1
    """


def _benchmarks(connection: DuckDBPyConnection, runs: str) -> dict[Measure, set[str]]:
    """Return the measure of each benchmark score that `runs` have, with the shorter names that may stand for it."""
    values, found = benchmark_values(runs), {}
    listed = connection.execute(f"select distinct name, task, metric, bare_name, shots from ({values}) order by all")
    for name, task, metric, bare_name, shots in listed.fetchall():
        columns = "run_id, name, goal, value, best_value, last_value"
        measure = Measure(name, f"select {columns} from ({values}) where name = {literal(name)}")
        spellings = [task, f"{task}/{metric}", bare_name]
        # lighteval puts the task's suite first, as in `leaderboard|gsm8k`.
        spellings += [each.partition("|")[2] for each in spellings if "|" in task]
        found[measure] = {f"{each}{ending}".lower() for each in spellings for ending in ("", f"@{shots}")}
    return found


def _chosen_values(names: str) -> str:
    """Return a query like `Measure.values` for a metric that differs by run. The query `names` gives `run_id, name`."""
    return _metric_values(f"(run_id, {NAME}) in (select run_id, name from ({names}))")


def _metric_values(condition: str, name: str = NAME) -> str:
    # Only the run's trainer may know the direction of its main metric.
    return f"""
        select run_id, {name} as name, coalesce(own.goal, main.goal) as goal, own.rank_value as value,
            case coalesce(own.goal, main.goal) when 'min' then min_value when 'max' then max_value end as best_value,
            first(own.last_value) over (partition by run_id order by split = 'summary' desc, metric) as last_value
        from run_metrics as own
        left join main_metrics as main using (run_id, split, metric)
        where {condition}
        qualify row_number() over (
            partition by run_id, name
            order by not isfinite(own.rank_value),
                case coalesce(own.goal, main.goal) when 'min' then own.rank_value when 'max' then -own.rank_value end,
                split = 'summary' desc, metric
        ) = 1
    """
