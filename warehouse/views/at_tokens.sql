-- One row per run that reached n training tokens and counts in real steps.
create macro at_tokens(n) as table
with readings as (
    select
        point.revision,
        point.metric,
        point.step,
        point.value,
        runs.tokens,
        lag(point.value) over (partition by point.revision, point.metric order by point.step) as previous
    from stored.metrics as point
    join stored.runs as runs on runs.revision = point.revision
    where point.split = 'train'
        and point.metric in (
            'num_input_tokens_seen', 'num_tokens', 'tokens_seen', 'total_tokens', 'consumed_tokens', 'tokens'
        )
        and isfinite(point.value)
        and runs.step_unit = 'step' and runs.tokens >= n and not runs.forgotten
),

-- A counter that falls has restarted from 0 on a resume, so what it had reached is carried over.
totals as (
    select
        revision,
        metric,
        step,
        tokens,
        value + sum(case when value < previous then previous else 0 end) over (
            partition by revision, metric order by step
        ) as seen
    from readings
),

-- The same names also serve for amounts of one step. The run's true counter is the one that ends at `runs.tokens`.
counters as (
    select revision, max(step) filter (where seen <= n) as step
    from totals
    group by revision, metric, tokens
    having abs(max(seen) - tokens) < 1
)

select
    runs.run,
    max(point.step) as step,
    arg_max(point.value, point.step) as loss
from stored.metrics as point
join counters on counters.revision = point.revision
join stored.runs as runs on runs.revision = counters.revision
where point.split = 'train' and point.metric = 'loss' and point.step <= counters.step and not runs.forgotten
group by runs.run
order by runs.run
