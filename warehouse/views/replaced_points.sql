-- One row per point that a later one replaced.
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
from stored.replaced_points as point
join shared.live_runs as runs on runs.revision_of_points = point.revision
