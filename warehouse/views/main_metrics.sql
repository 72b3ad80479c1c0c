-- One row per run that has a metric which says how good it is.
select
    runs.run_id,
    runs.run,
    summary.split,
    summary.metric,
    summary.main_goal as goal,
    summary.rank_value as value,
    summary.main_reason as reason,
    summary.replaces_loss
from stored.run_metrics as summary
join stored.runs as runs on runs.revision = summary.revision
where summary.main_reason is not null and not runs.forgotten
