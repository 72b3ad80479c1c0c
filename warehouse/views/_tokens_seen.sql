-- One row per run and step at which its token counter was logged, with the tokens seen in all attempts up to there.
select runs.run_id, point.step, counter.tokens_before + point.value as seen
from stored.metrics as point
join shared.live_runs as runs on runs.revision_of_points = point.revision
join stored.token_counters as counter on counter.revision = runs.revision and counter.metric = point.metric
where point.split = 'train' and point.step between counter.first_step and counter.last_step and isfinite(point.value)
    -- The join implies this, but only a constant lets the scan skip the other metrics.
    and point.metric in ($token_metrics)
