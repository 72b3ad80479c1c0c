-- One row per candidate file.
select
    path,
    status,
    format,
    reason,
    repairs,
    size,
    modified_at,
    rejected
from stored.files
