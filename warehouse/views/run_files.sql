-- One row per run and a file that it came from.
select
    run_id,
    run,
    unnest(files) as path
from stored.runs
where not forgotten
