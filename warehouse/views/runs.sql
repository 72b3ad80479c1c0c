-- One row per training.
with judged as (
    select
        *,
        case
            when error is not null or status = 'failed' then 'failed'
            when status = 'finished' then 'finished'
            when superseded or not attached then 'stopped'
            when epoch(current_timestamp) < epoch(stalls_at) then 'running'
            when has_work_left and epoch(current_timestamp) < epoch(stalls_at) + 24 * 3600 then 'stalled'
            else 'stopped'
        end as state
    from stored.runs
    where not forgotten
)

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
    modified_at,
    state,
    last_seen_at,
    case when state = 'running' then eta end as eta,
    error,
    runtime_s * devices / 3600 as device_hours
from judged
