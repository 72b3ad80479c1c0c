-- One row per step of one metric, over the runs that differ only in their seed.
create macro mean_curve(run_name, split_name, metric_name) as table
with settings as (
    select run_id, run, coalesce(config_id, run_id) as config_id from published.hyperparameters as settings
)

select point.step, avg(point.value) as mean, stddev_samp(point.value) as spread, count(*) as runs
from stored.metrics as point
join shared.live_runs as runs on runs.revision_of_points = point.revision
join settings on settings.run_id = runs.run_id
where point.split = split_name and point.metric = metric_name and isfinite(point.value) and runs.duplicate_of is null
    and settings.config_id in (select config_id from settings where run_name in (run, config_id))
group by point.step
order by point.step
