-- One row per checkpoint seen.
select
    runs.run_id,
    runs.run,
    saved.step,
    saved.path,
    saved.on_disk,
    saved.abandoned,
    saved.bytes,
    saved.has_weights,
    -- A checkpoint whose folder was never listed is known from the Trainer's state, which counts as its log does.
    case when saved.has_weights is null then saved.step else saved.logged_step end as logged_step,
    saved.complete,
    saved.doubt
from stored.checkpoints as saved
join stored.runs as runs on runs.revision = saved.revision
where not runs.forgotten
