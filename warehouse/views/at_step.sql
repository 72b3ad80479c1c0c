-- One row per run that reached step n and counts in real steps.
create macro at_step(n) as table
select
    runs.run,
    max(metrics.step) as step,
    arg_max(metrics.value, metrics.step) as loss
from metrics
join runs on runs.run_id = metrics.run_id
where metrics.split = 'train' and metrics.metric = 'loss' and metrics.step <= n
    and runs.step_unit = 'step' and runs.last_step >= n
group by runs.run
order by runs.run
