-- One row per run.
with live as (
    select run_id, run, username, file_owner, host, git_commit, git_remote, command, job_id, gpu, project
    from stored.runs
    where not forgotten
)

select
    live.run_id,
    live.run,
    live.username,
    live.file_owner,
    live.host,
    live.git_commit,
    live.git_remote,
    live.command,
    live.job_id,
    live.gpu,
    live.project,
    parent.run_id as parent_run_id,
    parent.run as parent_run,
    link.parent_step
from live
left join stored.parents as link on link.run_id = live.run_id
left join live as parent on parent.run_id = link.parent_run_id
