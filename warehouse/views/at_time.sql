-- One row per run that trained for at least this many seconds.
create macro at_time(seconds) as table
with points as (
    select
        runs.revision, runs.run, runs.runtime_s, runs.last_step, point.metric, point.step, point.value,
        lag(point.value) over curve as previous,
        extract(epoch from point.wall_time - coalesce(lag(point.wall_time) over curve, runs.started_at)) as gap
    from stored.metrics as point
    join shared.live_runs as runs on runs.revision_of_points = point.revision
    where point.split = 'train' and runs.runtime_s >= seconds
        and point.metric ~ '^(loss|.*(time|elapsed|sec|duration).*)$'
    window curve as (partition by runs.revision, point.metric order by point.step)
),

-- The loss uses wall time, without the pauses before a resume. A timer that falls was restarted by a resume.
totals as (
    select revision, runtime_s, metric, step, sum(
        case
            when metric <> 'loss' then case when value >= previous then value - previous else value end
            when gap not between 0 and greatest(3600, 100 * shortest) then 0
            else gap
        end
    ) over (partition by revision, metric order by step) as elapsed
    from (select *, min(nullif(abs(gap), 0)) over (partition by revision, metric) as shortest from points) as spaced
),

-- A metric named like a timer may hold the duration of one step. A real timer ends at about the run's runtime.
timers as (
    select revision, metric, max(case when elapsed <= seconds then step else -1 end) as step
    from totals
    group by revision, metric
    having max(elapsed / runtime_s) between 0.9 and 1.001 or (metric = 'loss' and count(elapsed) > 0)
),

reached as (
    select revision, coalesce(max(case when metric <> 'loss' then step end), max(step)) as step
    from timers
    group by revision
)

select run, max(points.step) as step, arg_max(value, points.step) as loss, reached.step is null as estimated
from points
left join reached using (revision)
where metric = 'loss' and points.step <= coalesce(reached.step, last_step * (seconds / runtime_s))
    -- The total of a resumed run may be that of its last attempt alone.
    and (reached.step is not null
        or revision not in (select revision from stored.findings as found where kind = 'resumed'))
group by run, reached.step
order by run
