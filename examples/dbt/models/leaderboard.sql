-- One row per run that is no copy.
select
    runs.run_id,
    runs.run,
    settings.learning_rate,
    early.loss as early_loss,
    runs.final_loss,
    runs.best_eval_loss
from {{ source('runlake', 'runs') }} as runs
join {{ source('runlake', 'hyperparameters') }} as settings using (run_id, run)
left join runlake.at_step({{ var('early_step', 100) }}) as early using (run)
where runs.duplicate_of is null
