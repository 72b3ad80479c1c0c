-- One row per load that changed something.
select
    ingest_id,
    started_at,
    finished_at,
    paths,
    runs_added,
    runs_updated,
    points_added,
    files_loaded,
    files_skipped,
    files_quarantined,
    files_missing,
    rejected
from stored.ingests
