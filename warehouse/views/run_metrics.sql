-- One row per run, split and metric.
select
    runs.run_id,
    runs.run,
    summary.split,
    summary.metric,
    summary.points,
    summary.non_finite,
    summary.first_step,
    summary.last_step,
    summary.first_value,
    summary.last_value,
    summary.min_value,
    summary.max_value,
    summary.mean_value,
    summary.goal,
    summary.best_value,
    summary.best_step,
    -- An earlier release stored none, and the next load fills it in.
    coalesce(
        summary.rank_value, case when summary.split <> 'train' then summary.best_value end, summary.last_value
    ) as rank_value
from stored.run_metrics as summary
join stored.runs as runs on runs.revision = summary.revision
where not runs.forgotten
