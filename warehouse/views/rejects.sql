-- One row per row or cell set aside.
select
    files.path,
    reject.line,
    reject.byte_offset,
    reject.key,
    reject.raw,
    reject.reason,
    reject.count
from stored.rejects as reject
join stored.files as files on files.revision = reject.revision
