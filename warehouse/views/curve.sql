-- One row per step of one run's metric.
create macro curve(run_name, split_name, metric_name, width := 20) as table
select
    point.step,
    point.value,
    avg(case when isfinite(point.value) then point.value end) over (
        order by point.step rows between width - 1 preceding and current row
    ) as smoothed,
    point.epoch,
    point.wall_time
from stored.metrics as point
join shared.live_runs as runs on runs.revision_of_points = point.revision
where runs.run = run_name and point.split = split_name and point.metric = metric_name
order by point.step
