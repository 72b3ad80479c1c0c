-- One row per score in a results file of lm-evaluation-harness or lighteval, or in an evaluation's log.
with results as (
    -- A file that was copied or moved counts once.
    select revision, path
    from stored.files
    where revision in (select revision from stored.benchmarks)
    qualify row_number() over (partition by digest order by status <> 'loaded', path) = 1
),

scores as (
    select score.*, results.path
    from stored.benchmarks as score
    join results on results.revision = score.revision
),

-- A result names its model by a path on the training host. So a run is matched by its folder here, by its former
-- folders, and by its `output_dir`.
folders as (
    select run_id, path as run_path, path as folder, relative as below_root
    from stored.runs
    where not forgotten
    union all
    select run_id, former, former, case when starts_with(former, root || '/') then former[length(root) + 2:] end
    from (select run_id, root, unnest(former_paths) as former from stored.runs where not forgotten)
    union all
    select runs.run_id, runs.path, trim(trailing '/' from regexp_replace(param.value, '^\./', '')), null
    from stored.params as param
    join stored.runs as runs on runs.revision = param.revision
    where param.key = 'output_dir' and not runs.forgotten
),

named as (
    select distinct path, model, folder, step, evaluated_at, string_split(folder, '/') as names from scores
),

-- Either path can be a suffix of the other. Listing all suffixes turns that into a join on equality.
fitting as (
    select named.path, endings.run_id, endings.run_path, endings.folder, endings.below_root
    from named
    join (
        select *, array_to_string(names[unnest(range(1, len(names) + 1)):], '/') as ending
        from (select *, string_split(folder, '/') as names from folders)
        where names[-1] in (select names[-1] from named)
    ) as endings on endings.ending = named.folder
    union
    select endings.path, folders.run_id, folders.run_path, folders.folder, folders.below_root
    from (select path, array_to_string(names[unnest(range(1, len(names) + 1)):], '/') as ending from named) as endings
    join folders on coalesce(folders.below_root, folders.folder) = endings.ending
),

candidates as (
    select
        named.path,
        runs.run_id,
        runs.run,
        folders.run_path,
        runs.last_step,
        runs.status = 'finished' and runs.reported_best_checkpoint is null as ends_with_last_step,
        named.folder = folders.folder and starts_with(named.folder, '/') as is_exact,
        -- The harness may have been started in a folder above its results, from which the name leads to this run.
        ends_with(run_path, '/' || named.folder)
            and starts_with(named.path, left(run_path, length(run_path) - length(named.folder))) as is_near,
        least(length(named.folder), length(coalesce(folders.below_root, folders.folder))) as matched,
        named.step is null and named.folder not like '%/%/%' and named.folder not like '/%' as may_be_hub_name,
        runs.duplicate_of is not null as is_copy,
        runs.superseded,
        runs.modified_at,
        coalesce(epoch(runs.started_at), epoch(runs.modified_at) - coalesce(runs.runtime_s, 0))
            <= epoch(named.evaluated_at) as had_begun
    from named
    join fitting as folders on folders.path = named.path
    join stored.runs as runs on runs.run_id = folders.run_id
    where named.model is distinct from runs.model
    qualify row_number() over (
        partition by named.path, runs.run_id
        order by is_exact desc, is_near desc, matched desc, folders.folder = run_path desc, run_path
    ) = 1
),

ranked as (
    select *, rank() over (partition by path order by is_exact desc, is_near desc, matched desc, is_copy) as place
    from candidates
    where is_near or not may_be_hub_name
),

-- A name that fits several folders equally matches no run. Within one folder, prefer a run begun before the evaluation.
ties as (
    select path, run_id, run, case when ends_with_last_step then last_step end as final_step
    from ranked
    where place = 1
    qualify min(run_path) over (partition by path) = max(run_path) over (partition by path)
        and row_number() over (partition by path order by had_begun desc, superseded, modified_at desc, run) = 1
),

-- The run's log says which step a checkpoint's name stands for, or that this is unknown.
placed as (
    select run_id, parse_filename(path) as checkpoint,
        case when count(doubt) = 0 and min(step) = max(step) then min(step) end as step
    from published.checkpoints as checkpoints
    where run_id in (select run_id from ties)
    group by run_id, checkpoint
)

select
    ties.run_id,
    ties.run,
    case
        when placed.checkpoint is not null then placed.step
        when coalesce(scores.checkpoint, scores.model_revision) is not null then scores.step
        else coalesce(scores.step, ties.final_step)
    end as step,
    scores.task,
    scores.metric,
    scores.value,
    scores.stderr,
    scores.filter,
    scores.shots,
    scores.goal,
    scores.model,
    scores.evaluated_at,
    scores.path,
    scores.partial,
    scores.model_revision,
    scores.subfolder,
    scores.checkpoint
from scores
left join ties on ties.path = scores.path
left join placed on placed.run_id = ties.run_id and placed.checkpoint = scores.checkpoint
