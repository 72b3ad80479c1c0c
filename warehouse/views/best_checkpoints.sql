-- One row per run and evaluation metric with a goal.
with goals as (
    select run_id, run, metric, goal, best_value, best_step
    from run_metrics
    where split = 'eval' and goal is not null
),

-- A checkpoint whose step is in doubt has no logged step, and so no value.
-- Where no checkpoint has weights, only the logs were copied, and the weights may well exist elsewhere.
loadable as (
    select run_id, step, logged_step, path
    from checkpoints
    where on_disk and not abandoned
    qualify coalesce(complete, has_weights) or not coalesce(bool_or(has_weights) over (partition by run_id), false)
),

best_on_disk as (
    select goals.run_id, goals.metric, loadable.step, loadable.path, metrics.value
    from metrics
    join loadable on loadable.run_id = metrics.run_id and loadable.logged_step = metrics.step
    join goals on goals.run_id = metrics.run_id and goals.metric = metrics.metric
    where metrics.split = 'eval' and isfinite(metrics.value)
    qualify row_number() over (
        partition by goals.run_id, goals.metric
        order by case goals.goal when 'min' then metrics.value else -metrics.value end, loadable.step, loadable.path
    ) = 1
)

select
    goals.run_id,
    goals.run,
    goals.metric,
    goals.goal,
    goals.best_value,
    goals.best_step,
    best_on_disk.step as checkpoint_step,
    best_on_disk.value as checkpoint_value,
    best_on_disk.path
from goals
left join best_on_disk on best_on_disk.run_id = goals.run_id and best_on_disk.metric = goals.metric
