"""The queries behind `runlake runs`, `show` and `compare`."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from runlake.errors import UsageError
from runlake.schemas.published import PUBLISHED
from runlake.schemas.stored import METRICS, RUNS, STATES
from runlake.warehouse.query import measures
from runlake.warehouse.query.definitions import identifier, literal, stored_rows
from runlake.warehouse.query.measures import suggestion

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

    from runlake.warehouse.storage.manifest import Snapshot

Record = dict[str, Any]

SPLIT_ORDER = "list_position(['eval', 'test', 'train', 'summary'], split)"
SEVERITY_ORDER = "list_position(['error', 'warning', 'info'], severity)"
COMPARABLE = r"""case
        when regexp_matches(value, '(^|[^.\d])\d{16}') then value
        when regexp_full_match(value, '\[(-?\d[-+.\deE]*,? *)+\]')
            then coalesce(try_cast(value as double[])::text, value)
        else coalesce(number::text, value) end"""
"""SQL for the value by which params are compared. `1` equals `1.0`, unless it has more digits than a double keeps."""
CUT_WITHOUT_HASH = r"^\(\d+ items\)\z|(?s:.{900})…\z"
"""Matches a long value that an earlier release truncated without a hash. Such values never count as equal."""
_DEFAULT_SORT = "train/loss"
_LOWEST_FIRST = {"final_loss", "best_eval_loss"}

_ABOUT_A_RUN = {
    "metrics": ("run_metrics", f"{SPLIT_ORDER}, metric <> 'loss', metric"),
    "params": ("params", "key"),
    "tags": ("tags", "key, value"),
    "benchmarks": ("benchmarks", "step, task, metric, filter, evaluated_at"),
    "checkpoints": ("checkpoints", "step, path"),
    "findings": ("findings", f"{SEVERITY_ORDER}, step, kind, metric"),
    "doubts": ("doubts", "kind, path"),
    "files": ("run_files", "path"),
}
"""The table and the order of each list in a run's details."""


def records(connection: DuckDBPyConnection, sql: str) -> list[Record]:
    result = connection.execute(sql)
    names = [column[0] for column in result.description]
    return [dict(zip(names, row, strict=True)) for row in result.fetchall()]


def among(run_ids: Iterable[str]) -> str:
    return f"run_id in ({', '.join(map(literal, run_ids)) or 'null'})"


def no_such_run(name: str, names: Sequence[str]) -> UsageError:
    return UsageError(f"There is no run {name!r}. {suggestion(name, names, '`runlake runs` lists them.')}")


def find_runs(connection: DuckDBPyConnection, names: Sequence[str], snapshot: Snapshot | None = None) -> list[str]:
    """Return the ids of the runs with these names or ids, in order and without repeats. Raise for an unknown name.

    With `snapshot`, a run's former names and ids are found too.
    """
    by_name = dict(connection.execute("select run, run_id from runs").fetchall())
    known = {run_id: run_id for run_id in by_name.values()} | by_name
    if snapshot and not known.keys() >= set(names):
        former = f"select unnest(aliases), run_id from {stored_rows(snapshot, RUNS)} where not forgotten"
        known = dict(connection.execute(former).fetchall()) | known
    for name in names:
        if name not in known:
            raise no_such_run(name, list(by_name))
    return list(dict.fromkeys(known[name] for name in names))


def selected_runs(
    matching: str = "", with_copies: bool = False, states: Sequence[str] = (), tags: Sequence[str] = ()
) -> str:
    """Return a query for the ids of the runs whose name contains `matching`, in any of `states` and with all `tags`.

    Copies of other runs are included only with `with_copies`.
    """
    return f"""
        select run_id from runs
        where contains(lower(run), lower({literal(matching)})) and ({with_copies} or duplicate_of is null)
            and state in ({", ".join(map(literal, states or STATES))})
            and {" and ".join(map(_has_tag, tags)) or "true"}
    """


def leaderboard(connection: DuckDBPyConnection, runs: str, sort: str | None, reverse: bool) -> list[Record]:
    """Return the runs of the query `runs`, best first, each with the `value` that it is `sorted_by`.

    `sort` is a column of `runs`, a metric or a benchmark, and `reverse` puts the worst first. By default, and for
    `main` (each run's own main metric), runs can differ in what they are sorted by. They can also differ in its `goal`,
    as the objectives of two studies do. The largest group with one metric and goal comes first.
    """
    columns = PUBLISHED["runs"]
    if sort and sort in columns.names:
        goal = "min" if sort in _LOWEST_FIRST or columns[sort].type == "text" else "max"
        values = f"select run_id, {literal(sort)} as name, '{goal}' as goal, {identifier(sort)} as value from runs"
    elif not sort:
        sort, values = _DEFAULT_SORT, measures.default_values([_DEFAULT_SORT])
    elif sort == _DEFAULT_SORT:
        sort, values = measures.metric_measure(sort)
    else:
        sort, values = measures.find_measure(connection, sort, others=columns.names)
    return records(
        connection,
        f"""
        with board as (
            select runs.*, coalesce(name, {literal(sort)}) as sorted_by, value,
                (select count(*) from findings where run_id = runs.run_id and severity <> 'info') as findings,
                name is not null as is_measured,
                coalesce(goal, max(goal) over (partition by name)) as goal
            from runs left join ({values}) using (run_id)
            where run_id in ({runs})
        )
        select * exclude (is_measured) from board
        order by points = 0, count_if(is_measured) over (partition by is_measured, sorted_by, goal) desc,
            sorted_by, goal, value is null, value::text in ('nan', '-nan', 'inf', '-inf'),
            case when coalesce(goal = 'min', false) <> {reverse} then value end, value desc, run
        """,
    )


def _has_tag(tag: str) -> str:
    """Return an SQL condition that a run has this tag, given as `KEY` or `KEY=VALUE`."""
    key, equals, text = tag.partition("=")
    matches = f" and tags.value = {literal(text)}" if equals else ""
    return f"runs.run_id in (select run_id from tags where key = {literal(key)}{matches})"


def count_copies(connection: DuckDBPyConnection, matching: str) -> int:
    where = f"duplicate_of is not null and contains(lower(run), lower({literal(matching)}))"
    return int(connection.execute(f"select count(*) from runs where {where}").fetchall()[0][0])


def has_cheap_curves(snapshot: Snapshot) -> bool:
    """Tell whether drawing all runs' curves is fast: always in a folder, and in a bucket if few files hold points."""
    return not snapshot.root.is_remote or len(snapshot.files(METRICS)) <= 3


def downsampled_curves(
    connection: DuckDBPyConnection, run_ids: Sequence[str], width: int, name: tuple[str, str] | None = None
) -> dict[tuple[str, str, str], list[float]]:
    """Downsample the runs' curves to at most `width` means each, keyed by run id, split and metric.

    `name` limits that to one split and metric.
    """
    chosen = f"split = {literal(name[0])} and metric = {literal(name[1])}" if name else "true"
    rows = connection.execute(
        f"""
        with stretches as (
            select run_id, split, metric, avg(value) as mean,
                floor((step - first_step) / (last_step - first_step + 1.0) * {width}) as stretch
            from metrics join run_metrics using (run_id, split, metric)
            where {among(run_ids)} and {chosen}
            group by run_id, split, metric, stretch
        )
        select run_id, split, metric, list(mean order by stretch) from stretches group by run_id, split, metric
        """
    ).fetchall()
    return {(run_id, split, metric): means for run_id, split, metric, means in rows}


def details(connection: DuckDBPyConnection, run_id: str) -> Record:
    """Return a run's row of `runs`, with its metrics, params, tags, checkpoints, findings and files as nested lists."""
    return _details(connection, [run_id], _ABOUT_A_RUN)[0]


def _details(connection: DuckDBPyConnection, run_ids: Sequence[str], keys: Iterable[str]) -> list[Record]:
    """Return the runs' rows, each with its hyperparameters and these keys of `_ABOUT_A_RUN`."""
    chosen = among(run_ids)
    runs = {run["run_id"]: run for run in records(connection, f"select * from runs where {chosen}")}
    for key in keys:
        table, order = _ABOUT_A_RUN[key]
        for run in runs.values():
            run[key] = []
        for row in records(connection, f"select * exclude (run) from {table} where {chosen} order by {order}"):
            runs[row.pop("run_id")][key].append(row)
    for row in records(connection, f"select * exclude (run) from hyperparameters where {chosen}"):
        run = runs[row.pop("run_id")]
        run["hyperparameters"] = row
    return [runs[run_id] for run_id in run_ids]


def differences_sql(runs: str) -> str:
    """Return a query for the params that differ among some runs, or that only some have. `runs` is an SQL condition."""
    return f"""\
select key, run, value
from params
where {runs}
qualify count(distinct {COMPARABLE}) over (partition by key) > 1
    or regexp_matches(value, '{CUT_WITHOUT_HASH}') and count(*) over (partition by key) > 1
    or count(*) over (partition by key) < (select count(*) from runs where {runs})
order by key, run"""


def comparison(connection: DuckDBPyConnection, run_ids: Sequence[str]) -> Record:
    """Compare runs by the params that differ, and by their best metrics and benchmarks.

    Each list of values has one item for each run, in the order of `run_ids`.
    """
    runs = _details(connection, run_ids, ("metrics", "params"))
    params = [{param["key"]: param["value"] for param in run["params"]} for run in runs]
    differing = records(connection, differences_sql(among(run_ids)))
    best = [{(row["split"], row["metric"]): row for row in run["metrics"] if row["goal"]} for run in runs]
    scored = records(connection, measures.benchmark_values(", ".join(map(literal, run_ids))))
    scores = {(row["name"], row["run_id"]): row for row in scored}
    return {
        "runs": [{name: run[name] for name in PUBLISHED["runs"].names} for run in runs],
        "hyperparameters": [run["hyperparameters"] for run in runs],
        "params": [
            {"key": key, "values": [each.get(key) for each in params]}
            for key in dict.fromkeys(row["key"] for row in differing)
        ],
        "metrics": [
            {
                "split": name[0],
                "metric": name[1],
                "goal": goal,
                "best_values": [each.get(name, {}).get("best_value") for each in best],
                "best_steps": [each.get(name, {}).get("best_step") for each in best],
            }
            for name, goal in sorted({name: row["goal"] for each in best for name, row in each.items()}.items())
        ],
        "benchmarks": [
            {"name": name, "goal": goal}
            | {
                plural: [scores.get((name, run_id), {}).get(column) for run_id in run_ids]
                for plural, column in (("best_values", "value"), ("best_steps", "step"), ("stderrs", "stderr"))
            }
            for name, goal in sorted({row["name"]: row["goal"] for row in scored}.items())
        ],
    }
