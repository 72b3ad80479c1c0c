-- One row per run that reached step n and counts in real steps.
create macro at_step(n) as table
select
    runs.run,
    max(point.step) as step,
    arg_max(point.value, point.step) as loss
from stored.metrics as point
join shared.live_runs as runs on runs.revision_of_points = point.revision
where point.split = 'train' and point.metric = 'loss' and point.step <= n
    and runs.step_unit = 'step' and runs.last_step >= n
group by runs.run
order by runs.run
