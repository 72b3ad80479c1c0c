-- One row per run and step at which its token counter was logged, with the tokens seen in all attempts up to there.
with readings as (
    select
        runs.run_id,
        point.metric,
        point.step,
        point.value,
        runs.tokens,
        lag(point.value) over (partition by runs.run_id, point.metric order by point.step) as previous
    from stored.metrics as point
    join shared.live_runs as runs on runs.revision_of_points = point.revision
    where point.split = 'train' and point.metric in ($token_counters) and isfinite(point.value)
        and runs.tokens is not null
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

-- A metric with such a name may hold the tokens of one step. The real counter is the one that ends at `runs.tokens`.
counters as (
    select run_id, step, seen, abs(max(seen) over (partition by run_id, metric) - tokens) < 1 as is_true
    from totals
)

select run_id, step, max(seen) as seen
from counters
where is_true
group by run_id, step
