-- One row per thing a person should know about a run.
select
    runs.run_id,
    runs.run,
    finding.kind,
    finding.severity,
    finding.split,
    finding.metric,
    finding.step,
    finding.message
from stored.findings as finding
join stored.runs as runs on runs.revision = finding.revision
where not runs.forgotten
