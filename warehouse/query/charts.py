"""The data of the HTML report: runs, findings, and curves thinned to a size that a browser can hold."""

from collections.abc import Sequence

from duckdb import DuckDBPyConnection

from runlake.warehouse.query.definitions import built_in_sql, published_rows
from runlake.warehouse.query.overview import SEVERITY_ORDER, Record, among, records

MAX_METRICS = 24
"""For each run: its losses, the metrics of its findings, those with a goal, and then the most common."""
_POINT_BUDGET = 500_000
_FEWEST_STRETCHES, _MOST_STRETCHES = 10, 1000

_CHOSEN = f"""
create temporary table charted as
from (
    select *, count(*) over (partition by split, metric) as runs from run_metrics where split <> 'summary' and {{runs}}
)
qualify row_number() over (
    partition by run_id
    order by metric <> 'loss',
        (run_id, split, metric) not in (select (run_id, split, metric) from findings where metric is not null),
        goal is null, metric not in ('learning_rate', 'grad_norm'), runs desc, split, metric
) <= {MAX_METRICS}
"""

# Each stretch of a curve keeps its lowest and highest point, so spikes survive, and its first that is not finite.
_CURVES = """
with stretches as (
    select run_id, split, metric,
        [
            arg_min({{step: step, value: value, epoch: epoch}}, value) filter (isfinite(value)),
            arg_max({{step: step, value: value, epoch: epoch}}, value) filter (isfinite(value)),
            arg_min({{step: step, value: value, epoch: epoch}}, step) filter (not isfinite(value))
        ] as kept
    from metrics join charted using (run_id, split, metric)
    group by run_id, split, metric, case
        when points <= 2 * {stretches} or step in (first_step, last_step) then -1 - step
        else floor((step - first_step) / (last_step - first_step + 1.0) * {stretches})
    end
),
thinned as (
    select distinct run_id, split, metric, point.step, point.value, point.epoch
    from (select run_id, split, metric, unnest(kept) as point from stretches)
    where point is not null
)
select run_id, split || '/' || metric as name,
    list(thinned.step order by thinned.step) as step,
    list(if(isfinite(value), printf('%.6g', value)::double, null) order by thinned.step) as value,
    if(count(epoch) = 0, null, list(round(epoch, 4) order by thinned.step)) as epoch,
    if(count(seen) = 0, null, list(seen order by thinned.step)) as tokens
from thinned asof left join tokens_seen using (run_id, step)
group by run_id, split, metric
"""


def chart_data(connection: DuckDBPyConnection, run_ids: Sequence[str] | None) -> Record:
    """For the given runs, or for all that are not copies."""
    chosen = "run_id in (select run_id from runs where duplicate_of is null)" if run_ids is None else among(run_ids)
    columns = "run_id, run, status, model, step_unit, last_step, final_loss, best_eval_loss"
    runs = records(connection, f"select {columns} from runs where {chosen} order by run")
    by_id = {run["run_id"]: run for run in runs}
    for run in runs:
        run |= {"curves": {}, "findings": [], "params": {}}
    connection.execute(_CHOSEN.format(runs=chosen))
    tokens_seen = built_in_sql("_tokens_seen", lambda table: f"(from {published_rows(table)} where {chosen})")
    connection.execute(f"create temporary table tokens_seen as {tokens_seen}")
    for curve in records(connection, _CURVES.format(stretches=_stretches(connection))):
        by_id[curve.pop("run_id")]["curves"][curve.pop("name")] = curve
    summaries = "select run_id, split || '/' || metric, points, coalesce(best_value, last_value) from charted"
    for run_id, name, points, score in connection.execute(summaries).fetchall():
        by_id[run_id]["curves"][name] |= {"points": points, "score": score}
    findings = f"select * exclude (run, first_seen_at) from findings where {chosen} order by {SEVERITY_ORDER}, step"
    for finding in records(connection, findings):
        by_id[finding.pop("run_id")]["findings"].append(finding)
    # Only a param that tells runs apart is worth searching for.
    params = f"""
        select run_id, key, left(value, 60) from params where {chosen}
        qualify min(value) over (partition by key) <> max(value) over (partition by key) order by key"""
    for run_id, key, value in connection.execute(params).fetchall():
        by_id[run_id]["params"][key] = value
    metrics = """
        select split || '/' || metric as name, max(goal) as goal, count(*) as runs from charted
        group by split, metric order by metric <> 'loss', runs desc, split desc, metric"""
    return {"runs": runs, "metrics": records(connection, metrics)}


def _stretches(connection: DuckDBPyConnection) -> int:
    """The finest thinning that stays within the budget."""
    sizes = [points for (points,) in connection.execute("select points from charted").fetchall()]
    stretches = _MOST_STRETCHES
    while stretches > _FEWEST_STRETCHES and sum(min(size, 2 * stretches) for size in sizes) > _POINT_BUDGET:
        stretches = max(_FEWEST_STRETCHES, stretches * 3 // 4)
    return stretches
