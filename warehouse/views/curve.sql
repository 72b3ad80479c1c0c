-- One row per step of one run's metric.
create macro curve(run_name, split_name, metric_name, width := 20) as table
select
    step,
    value,
    avg(case when isfinite(value) then value end) over (
        order by step rows between width - 1 preceding and current row
    ) as smoothed,
    epoch,
    wall_time
from metrics
where run = run_name and split = split_name and metric = metric_name
order by step
