-- One row per run and key.
select
    runs.run_id,
    runs.run,
    param.key,
    param.value,
    param.number
from stored.params as param
join stored.runs as runs on runs.revision = param.revision
where not runs.forgotten
