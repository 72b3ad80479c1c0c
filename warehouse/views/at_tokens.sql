-- One row per run that reached n training tokens and counts in real steps.
create macro at_tokens(n) as table
with readings as (
    select
        metrics.run_id,
        metrics.metric,
        metrics.step,
        metrics.value,
        runs.tokens,
        lag(metrics.value) over (partition by metrics.run_id, metrics.metric order by metrics.step) as previous
    from metrics
    join runs on runs.run_id = metrics.run_id
    where metrics.split = 'train'
        and metrics.metric in (
            'num_input_tokens_seen', 'num_tokens', 'tokens_seen', 'total_tokens', 'consumed_tokens', 'tokens'
        )
        and isfinite(metrics.value)
        and runs.step_unit = 'step'
        and runs.tokens >= n
),

-- A counter that falls has restarted from 0 on a resume, so what it had reached is carried over.
totals as (
    select
        run_id,
        metric,
        step,
        tokens,
        value + sum(case when value < previous then previous else 0 end) over (
            partition by run_id, metric order by step
        ) as seen
    from readings
),

-- The same names also serve for amounts of one step. The run's true counter is the one that ends at `runs.tokens`.
counters as (
    select run_id, max(step) filter (where seen <= n) as step
    from totals
    group by run_id, metric, tokens
    having abs(max(seen) - tokens) < 1
)

select
    metrics.run,
    max(metrics.step) as step,
    arg_max(metrics.value, metrics.step) as loss
from metrics
join counters on counters.run_id = metrics.run_id
where metrics.split = 'train' and metrics.metric = 'loss' and metrics.step <= counters.step
group by metrics.run
order by metrics.run
