-- One row per run, measured quantity, device and time.
select
    runs.run_id,
    runs.run,
    taken.metric,
    nullif(taken.node, '') as node,
    nullif(taken.device, -1) as device,
    taken.wall_time,
    taken.value
from stored.system_metrics as taken
join stored.runs as runs on runs.revision = taken.revision
where not runs.forgotten
