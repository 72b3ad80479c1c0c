-- One row per run that is not forgotten. A run that has only grown keeps its points under an earlier revision.
select
    run_id, run, revision, duplicate_of, step_unit, last_step, tokens, runtime_s, started_at,
    coalesce(points_revision, revision) as revision_of_points
from stored.runs as runs
where not forgotten
