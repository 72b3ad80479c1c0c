-- One row per run and step at which the run was evaluated.
select
    runs.run_id,
    runs.run,
    point.step,
    runs.step_unit,
    max(point.epoch) as epoch,
    max(point.wall_time) as wall_time,
    any_value(point.value) filter (where point.metric = 'loss') as loss,
    any_value(point.value) filter (where point.metric = 'accuracy') as accuracy,
    any_value(point.value) filter (where point.metric = 'f1') as f1,
    coalesce(
        any_value(point.value) filter (where point.metric = 'perplexity'),
        any_value(point.value) filter (where point.metric = 'ppl')
    ) as perplexity,
    any_value(point.value) filter (where point.metric = 'wer') as wer,
    any_value(point.value) filter (where point.metric = 'bleu') as bleu,
    any_value(point.value) filter (where point.metric = 'mean_token_accuracy') as mean_token_accuracy
from stored.metrics as point
join shared.live_runs as runs on runs.revision_of_points = point.revision
where point.split = 'eval'
group by runs.run_id, runs.run, runs.step_unit, point.step
