"""The question behind `checkpoints`: what is on disk, and what can go."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from runlake.warehouse.query.definitions import literal
from runlake.warehouse.query.overview import Record, among, records

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_WITH_REASONS = r"""
with loadable as (
    select run_id, step, logged_step
    from checkpoints
    where on_disk and not abandoned
    qualify has_weights or not coalesce(bool_or(has_weights) over (partition by run_id), false)
),

-- A run that was never evaluated has only its training metrics to go by.
wanted as (
    select run_id, split, metric, goal
    from run_metrics
    where run_id in (select run_id from loadable) and split <> 'summary' and metric not in ({no_scores})
    qualify split <> 'train' or (goal is not null and bool_and(split = 'train') over (partition by run_id))
),

-- A checkpoint that was saved between two evaluations counts with the one before.
scores as (
    select saved.run_id, saved.step, [saved.split, saved.metric] as scale, goal, value,
        point.step = logged_step as is_measured,
        if(saved.split = 'eval', '', saved.split || '/') || saved.metric as name
    from (from loadable join wanted using (run_id)) as saved
    asof join (from metrics semi join wanted using (run_id, split, metric) where isfinite(value)) as point
        on point.run_id = saved.run_id and point.split = saved.split and point.metric = saved.metric
            and point.step <= saved.logged_step
    union all
    select run_id, step, [task, metric, filter, shots::text], goal, value, true, 'benchmark'
    from benchmarks semi join loadable using (run_id, step)
    where isfinite(value)
),

-- Where it is unknown whether lower or higher is better, both ends are kept.
ranked as (
    select run_id, step, if(goal is null, extreme, 'best') || ' ' || name as reason
    from scores join (values ('min', 1, 'lowest'), ('max', -1, 'highest')) as ends(aim, sign, extreme)
        on aim = coalesce(goal, aim)
    window ranking as (partition by run_id, scale, aim order by sign * value, step)
    qualify row_number() over ranking = 1 or (is_measured and count(*) filter (is_measured) over ranking = 1)
),

best as (
    select run_id, step, string_agg(distinct reason, ', ' order by reason) as reason from ranked group by run_id, step
),

judged as (
    select
        saved.*,
        nullif(concat_ws(
            ', ',
            best.reason,
            case when best.reason is null and (
                regexp_matches(lower(saved.path), '(^|[^a-z])best([^a-z/][^/]*)?$')
                or parse_filename(saved.path) = parse_filename(runs.reported_best_checkpoint)
            ) then 'the trainer''s best' end,
            case when regexp_matches(lower(saved.path), '(^|[^a-z])(last|latest|final)([^a-z/][^/]*)?$') or (
                not saved.abandoned and saved.step in (
                    max(saved.step) filter (not saved.abandoned) over (partition by run_id),
                    max(saved.step) filter (not saved.abandoned and saved.has_weights) over (partition by run_id)
                )
            ) then 'latest' end,
            case when runs.state in ('running', 'stalled') then runs.state end,
            -- A log without a clock shows no life until its second load.
            case when runs.state = 'stopped' and not runs.superseded
                and epoch(runs.modified_at) > epoch(current_timestamp) - 24 * 3600 then 'may be running' end
        ), '') as keep
    from checkpoints as saved
    join runs using (run_id)
    left join best using (run_id, step)
    where saved.on_disk
)

select *, count(keep) over (partition by path) = 0 as deletable from judged
"""


def on_disk(
    connection: DuckDBPyConnection, run_ids: Sequence[str], only_deletable: bool, may_be_score: Callable[[str], bool]
) -> list[Record]:
    """The checkpoints of these runs, or of all, each with the reasons to `keep` it."""
    aimless = connection.execute("select metric from run_metrics group by metric having count(goal) = 0").fetchall()
    no_scores = ", ".join(map(literal, ["", *(metric for (metric,) in aimless if not may_be_score(metric))]))
    judged = _WITH_REASONS.format(no_scores=no_scores)
    chosen = f"{among(run_ids) if run_ids else 'true'} and {'deletable' if only_deletable else 'true'}"
    return records(connection, f"select * from ({judged}) where {chosen} order by run, step, path")
