-- One row per run, split, metric and step.
select
    runs.run_id,
    runs.run,
    point.split,
    point.metric,
    point.step,
    point.value,
    point.epoch,
    point.wall_time,
    point.key
from stored.metrics as point
join shared.live_runs as runs on runs.revision_of_points = point.revision
