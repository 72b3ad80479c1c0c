"""The queries of the page, answered in JSON. The page also shows these templates to the user as its SQL."""

import json
from collections.abc import Sequence
from datetime import UTC, datetime
from string import Template
from textwrap import dedent
from typing import Annotated

import msgspec
from duckdb import DuckDBPyConnection

from runlake.errors import UsageError
from runlake.warehouse.query import measures, page_sweeps
from runlake.warehouse.query.charts import AXES, buckets_sql, curves_sql
from runlake.warehouse.query.definitions import literal
from runlake.warehouse.query.overview import (
    COMPARABLE,
    CUT_WITHOUT_HASH,
    SEVERITY_ORDER,
    SPLIT_ORDER,
    Record,
    among,
    differences_sql,
)
from runlake.warehouse.query.provenance import gauges_sql
from runlake.warehouse.query.varying import Vocabulary

_RUNS = f"""\
select run_id, runs.run, path, format, state, error, duplicate_of, model, step_unit, last_step, max_steps, points,
    final_loss, best_eval_loss, tokens, runtime_s, started_at, coalesce(last_seen_at, modified_at) as last_seen_at, eta,
    learning_rate, effective_batch_size, seed, optimizer, weight_decay, devices, config_id,
    {measures.NAME.strip()} as main_metric, main.goal as main_goal, main.value as main,
    coalesce(tags, []) as tags, coalesce(findings, []) as findings, coalesce(doubts, 0) as doubts,
    coalesce(rejected, 0) as rejected
from runs
left join hyperparameters using (run_id)
left join main_metrics as main using (run_id)
left join (select run_id, list([key, value] order by key) as tags from tags group by run_id) as tagged using (run_id)
left join (
    select run_id, list_sort(list(distinct [severity, kind])) as findings from findings group by run_id
) as found using (run_id)
left join (select run_id, count(*) as doubts from doubts group by run_id) as doubted using (run_id)
left join (
    -- The faulty rows of a file that holds several runs cannot be charged to one of them.
    select run_id, sum(rejected) as rejected
    from (
        select run_id, rejected from run_files join files using (path)
        where rejected > 0 and status = 'loaded'
        qualify count(*) over (partition by path) = 1
    )
    group by run_id
) as faulty using (run_id)
where $runs
order by run_id"""

_SUMMARIES = f"""\
select run_id, split, metric, points, non_finite, last_value, min_value, max_value, goal, best_value, best_step,
    -- The best training value is one lucky batch, so the last stands for the run.
    if(split = 'train', last_value, coalesce(best_value, last_value)) as score
from run_metrics
where $runs and $metrics
order by {SPLIT_ORDER}, metric, run_id"""

# Leaves out a `missing` file that was only moved: its run has a loaded file of the same size, or a larger one of the
# same name.
_NOT_MOVED = """path not in (
        select old.path
        from (from files join run_files using (path) where status = 'missing') as old
        join (from files join run_files using (path) where status = 'loaded') as new using (run_id, format)
        join (select run_id, path as home from runs) as homes using (run_id)
        where not starts_with(old.path || '/', home || '/') and (
            new.size = old.size or (parse_filename(new.path) = parse_filename(old.path) and new.size > old.size)
        )
    )"""

_PROBLEMS = f"""\
select path, if(status = 'loaded', 'partly loaded', status) as status, format,
    coalesce(
        files.reason,
        if(status = 'missing', 'the file is gone, and what was loaded from it is kept', null),
        'rows were set aside: ' || causes,
        'it is not a training log'
    ) as reason,
    rejected, count(*) over () as total
from files
left join (
    select path, array_to_string(list(reason order by rows desc, reason)[:3], '; ') as causes
    from (select path, reason, sum(count) as rows from rejects group by path, reason)
    group by path
) as set_aside using (path)
where (status <> 'loaded' or rejected > 0) and $files and {_NOT_MOVED}
order by list_position(['quarantined', 'loaded', 'missing', 'skipped'], files.status), path
limit 2000"""

_REJECTS = f"""\
select path, line, byte_offset, key, raw, reason, count, count(*) over () as total
from rejects
where $files and {_NOT_MOVED}
order by path, line, byte_offset
limit 1000"""

_FAULTY = """
    select count(*) from (
        select path from files where (status = 'quarantined' or (status = 'loaded' and rejected > 0)) and $files
        union select path from doubts where $runs
    )"""

_FAMILY = """\
select * from (
    select run_id, 'parent' as relation, parent_run_id as relative_id, parent_run as relative, parent_step
    from provenance
    union all
    select parent_run_id, 'child', run_id, run, parent_step from provenance
) as family
where relative_id is not null and $runs
order by relation desc, relative"""

TABLES = {
    "summaries": _SUMMARIES,
    "findings": f"select * exclude (run) from findings where $runs order by {SEVERITY_ORDER}, run, step, kind",
    "checkpoints": "select * exclude (run) from checkpoints where $runs order by step, path",
    "benchmarks": "select * exclude (run) from benchmarks where $runs order by step, task, metric, filter",
    "files": "select run_id, files.* from run_files join files using (path) where $runs order by path",
    "provenance": "select * exclude (run, parent_run_id, parent_run, parent_step) from provenance where $runs",
    "family": _FAMILY,
    "gauges": gauges_sql("$runs"),
    "doubts": "select *, count(*) over () as total from doubts where $runs order by kind, path limit 2000",
    "problems": _PROBLEMS,
    "rejects": _REJECTS,
    # This reads a column of every point, so the page asks only when a search has a key that it does not know.
    "keys": "select distinct key, split || '/' || metric as name from metrics where $runs order by key, name",
    "ranked": f"select * from ({dedent(measures.all_values('$measure'))}) as ranked where $runs",
    "measures": f"""
        select name, mode(goal) as goal from ({measures.all_values()}) where $runs
        group by name order by mode(goal) is null, count(*) desc, name""",
}

# A sweep repeats most values, so each is sent once, with the positions of the runs that have it.
_PARAMS = f"""
    select key, value, runs,
        if(regexp_matches(value, '{CUT_WITHOUT_HASH}'), '', nullif({COMPARABLE}, value)) as comparable
    from (
        select key, value, number, list(position) as runs
        from params join (select run_id, row_number() over (order by run_id) - 1 as position from runs where $runs)
            using (run_id)
        group by key, value, number
    )
    order by key, value"""

_METRICS = f"""
    select split || '/' || metric as name, mode(goal) as goal from run_metrics where $runs
    group by split, metric order by mode(goal) is null, count(*) desc, {SPLIT_ORDER}, metric"""

# A report has room for this many curves, or else for this many of each run, and for about this many buckets.
_REPORT_CURVES, _CURVES_OF_A_RUN, _REPORT_BUCKETS = 5000, 24, 300_000
_FEWEST_BUCKETS, _MOST_BUCKETS = 16, 2048

_IN_REPORT = """
    create or replace temporary table in_report as
    select run_id, split, metric, points
    from (select *, count(*) over (partition by split, metric) as runs from run_metrics where {runs})
    where split <> 'summary'
    qualify row_number() over (
        partition by run_id
        order by metric <> 'loss',
            (run_id, split, metric) not in (select (run_id, split, metric) from findings where metric is not null),
            goal is null, metric not in ('learning_rate', 'grad_norm'), runs desc, metric, split
    ) <= {each}"""


class PageQuery(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The parameters that a browser can put into a query template. An omitted filter selects everything."""

    runs: list[str] | None = None
    split: str | None = None
    metric: str | None = None
    axis: str = "step"
    low: float | None = None
    high: float | None = None
    buckets: Annotated[int, msgspec.Meta(ge=1, le=_MOST_BUCKETS)] = _MOST_BUCKETS
    points: Annotated[int, msgspec.Meta(ge=1, le=200_000)] = _MOST_BUCKETS
    """A curve with at most this many points between `low` and `high` is sent without downsampling."""
    measure: str | None = None
    listed: bytes | None = None
    """The runs that the page lists, as a bitmap over all runs in order of `run_id`."""
    by: str | None = None

    def values(self) -> dict[str, object]:
        names = {"split": self.split, "metric": self.metric}
        return {
            "runs": "true" if self.runs is None else among(self.runs),
            "metrics": " and ".join(f"{key} = {literal(name)}" for key, name in names.items() if name) or "true",
            "files": "true",
            "measure": f"name = {literal(self.measure)}" if self.measure else "true",
            "low": "null" if self.low is None else f"{self.low:.17e}",
            "high": "null" if self.high is None else f"{self.high:.17e}",
            "buckets": self.buckets,
            "points": self.points,
        }


def templates() -> dict[str, str]:
    return {
        **TABLES,
        "runs": _RUNS,
        "params": "select run, key, value from params where $runs order by run, key",
        "differences": differences_sql("$runs"),
        **{f"curves by {axis}": f"{buckets_sql([axis])}\norder by run_id, split, metric, step" for axis in AXES},
    }


def answer(connection: DuckDBPyConnection, name: str, query: PageQuery, vocabulary: Vocabulary) -> object:
    if name == "index":
        return _index(connection, query.values(), vocabulary)
    if name == "scores":
        return _rows(connection, f"select run_id, score from ({_SUMMARIES})", query.values())
    if name == "ranked":
        return _rows(connection, f"select run_id, value from ({TABLES[name]})", query.values())
    if name == "sweep":
        runs = page_sweeps.listed_runs(connection, query.listed)
        return page_sweeps.sweep_for_page(connection, runs, query.measure, query.by, vocabulary)
    if name in TABLES:
        return _rows(connection, TABLES[name], query.values())
    if name == "curves" and query.axis in AXES and query.runs and query.metric:
        return _rows(connection, curves_sql([query.axis]), query.values())
    raise UsageError(
        f"Ask for index, scores, sweep, {', '.join(TABLES)}, "
        f"or the curves of some runs and a metric by {', '.join(AXES)}."
    )


def report_data(connection: DuckDBPyConnection, run_ids: Sequence[str] | None, vocabulary: Vocabulary) -> Record:
    """Run every query of the page for an offline report: for these runs, or if None for all that are not copies.

    `vocabulary` interprets the names of params for the sweeps.
    """
    values = PageQuery().values() | {"runs": "run_id in (select run_id from runs where duplicate_of is null)"}
    if run_ids is not None:
        values |= {"runs": among(run_ids), "files": f"path in (select path from run_files where {among(run_ids)})"}
    ((count, total),) = connection.execute(f"select count(*) filter ({values['runs']}), count(*) from runs").fetchall()
    data = _index(connection, values, vocabulary)
    data |= {name: _rows(connection, sql, values) for name, sql in TABLES.items()}
    if run_ids is None:
        # A doubt can be about a file that gave no run.
        whole = PageQuery().values()
        data |= {"doubts": _rows(connection, TABLES["doubts"], whole), "faulty": _count(connection, _FAULTY, whole)}
    data["sweeps"] = page_sweeps.for_report(connection, f"{measures.ALL_RUNS} where {values['runs']}", vocabulary)
    each = max(_CURVES_OF_A_RUN, _REPORT_CURVES // max(count, 1))
    connection.execute(_IN_REPORT.format(runs=values["runs"], each=each))
    sizes = [points for (points,) in connection.execute("select points from in_report").fetchall()]
    buckets = _MOST_BUCKETS
    while buckets > _FEWEST_BUCKETS and sum(min(size, buckets) for size in sizes) > _REPORT_BUCKETS:
        buckets //= 2
    kept = "(run_id, split, metric) in (select (run_id, split, metric) from in_report)"
    curves = _rows(
        connection, curves_sql(list(AXES)), values | {"metrics": kept, "buckets": buckets, "points": buckets}
    )
    about = {"count": count, "total": total, "isPartial": bool(run_ids), "written": datetime.now(UTC)}
    about["loaded_at"] = connection.execute("select epoch(max(succeeded_at)) from last_loads").fetchall()[0][0]
    return data | about | {"curves": curves, "buckets": buckets}


def _index(connection: DuckDBPyConnection, values: dict[str, object], vocabulary: Vocabulary) -> Record:
    queries = {"runs": _RUNS, "params": _PARAMS, "metrics": _METRICS}
    examples = connection.execute(
        f"select key, min(value) from params where {values['runs']} group by key order by key"
    )
    return {
        "circumstances": [key for key, value in examples.fetchall() if not vocabulary.matters(key, value)],
        "faulty": _count(connection, _FAULTY, values),
        **{name: _rows(connection, sql, values) for name, sql in queries.items()},
    }


def _count(connection: DuckDBPyConnection, template: str, values: dict[str, object]) -> int:
    return int(connection.execute(Template(template).substitute(values)).fetchall()[0][0])


def _rows(connection: DuckDBPyConnection, template: str, values: dict[str, object]) -> msgspec.Raw:
    """Fill in an SQL template, run it, and return its rows as a JSON array.

    `values` has the SQL for each `$name` in `template`. DuckDB writes the JSON, since a Python object for each number
    would take longer than the query.
    """
    rows = connection.execute(f"select to_json(result) from ({Template(template).substitute(values)}) as result")
    return msgspec.Raw(f"[{','.join(_strict(row) for (row,) in rows.fetchall())}]".encode())


def _strict(row: str) -> str:
    """Turn the bare NaN and Infinity in a row of DuckDB's JSON into strings, since strict JSON has neither."""
    return json.dumps(json.loads(row, parse_constant=str)) if "NaN" in row or "Infinity" in row else row
