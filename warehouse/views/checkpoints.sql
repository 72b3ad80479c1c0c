-- One row per checkpoint folder seen.
select
    runs.run_id,
    runs.run,
    saved.step,
    saved.path,
    saved.on_disk,
    saved.abandoned
from stored.checkpoints as saved
join stored.runs as runs on runs.revision = saved.revision
where not runs.forgotten
