-- One row per training.
select
    run_id,
    run,
    root,
    path,
    format,
    status,
    superseded,
    duplicate_of,
    model,
    step_unit,
    last_step,
    max_steps,
    progress,
    last_epoch,
    points,
    final_loss,
    best_eval_loss,
    tokens,
    runtime_s,
    total_flos,
    reported_train_batch_size,
    reported_best_metric,
    reported_best_checkpoint,
    started_at,
    modified_at
from stored.runs
where not forgotten
