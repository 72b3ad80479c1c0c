-- One row per run and stretch of steps in which its running count of tokens does not restart.
select
    runs.run_id,
    runs.run,
    counter.metric,
    counter.first_step,
    counter.last_step,
    counter.tokens_before
from stored.token_counters as counter
join stored.runs as runs on runs.revision = counter.revision
where not runs.forgotten
