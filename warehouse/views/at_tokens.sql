-- One row per run that reached n training tokens and counts in real steps.
create macro at_tokens(n) as table
with reached as (
    select run_id, max(step) as step
    from shared.tokens_seen as counted
    where seen <= n
    group by run_id
)

select
    runs.run,
    max(point.step) as step,
    arg_max(point.value, point.step) as loss
from stored.metrics as point
join shared.live_runs as runs on runs.revision_of_points = point.revision
join reached on reached.run_id = runs.run_id
where point.split = 'train' and point.metric = 'loss' and point.step <= reached.step
    and runs.step_unit = 'step' and runs.tokens >= n
group by runs.run
order by runs.run
