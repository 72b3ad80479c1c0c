-- One row per thing a person should know about a run.
select
    runs.run_id,
    runs.run,
    finding.kind,
    finding.severity,
    finding.split,
    finding.metric,
    finding.step,
    finding.message,
    finding.first_seen_at
from stored.findings as finding
join stored.runs as runs on runs.revision = finding.revision
where not runs.forgotten

union all

select
    runs.run_id,
    runs.run,
    finding.kind,
    finding.severity,
    finding.split,
    finding.metric,
    finding.step,
    finding.message,
    finding.first_seen_at
from stored.sql_findings as finding
join stored.runs as runs on runs.run_id = finding.run_id
where not runs.forgotten
