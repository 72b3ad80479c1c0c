-- One row per reading that may be wrong.
select
    doubt.kind,
    doubt.path,
    runs.run_id,
    runs.run,
    doubt.message,
    doubt.fix
from stored.doubts as doubt
left join stored.runs as runs on runs.run_id = doubt.run_id
-- `runlake review --accepted` lists the others.
where doubt.accepted is not true
