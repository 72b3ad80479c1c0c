-- One row per run that reached n training tokens and counts in real steps.
create macro at_tokens(n) as table
with counters as (
    select run_metrics.run_id, arg_min(run_metrics.metric, known.preference) as metric
    from run_metrics
    join (
        values ('num_input_tokens_seen', 1), ('num_tokens', 2), ('tokens_seen', 3), ('total_tokens', 4)
    ) as known (metric, preference) on known.metric = run_metrics.metric
    join runs on runs.run_id = run_metrics.run_id
    where run_metrics.split = 'train' and run_metrics.max_value > 0 and runs.step_unit = 'step' and runs.tokens >= n
    group by run_metrics.run_id
),

readings as (
    select
        metrics.run_id,
        metrics.step,
        metrics.value,
        lag(metrics.value) over (partition by metrics.run_id order by metrics.step) as previous
    from metrics
    join counters on counters.run_id = metrics.run_id and counters.metric = metrics.metric
    where metrics.split = 'train' and isfinite(metrics.value)
),

-- A counter that falls has restarted from 0 on a resume, so what it had reached is carried over.
totals as (
    select
        run_id,
        step,
        value + sum(case when value < previous then previous else 0 end) over (partition by run_id order by step) as seen
    from readings
),

limits as (
    select run_id, max(step) as step
    from totals
    where seen <= n
    group by run_id
)

select
    metrics.run,
    max(metrics.step) as step,
    arg_max(metrics.value, metrics.step) as loss
from metrics
join limits on limits.run_id = metrics.run_id
where metrics.split = 'train' and metrics.metric = 'loss' and metrics.step <= limits.step
group by metrics.run
order by metrics.run
