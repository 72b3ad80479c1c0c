-- One row per path that was given to a load.
with loads as (
    select
        record ->> 'path' as path,
        to_timestamp((record ->> 'started_at')::double) as started_at,
        to_timestamp((record ->> 'finished_at')::double) as finished_at,
        record ->> 'error' as error,
        to_timestamp((record ->> 'succeeded_at')::double) as succeeded_at
    from (select try_cast(content as json) as record from $records)
)

select
    loads.path,
    loads.started_at,
    loads.finished_at,
    loads.error is null as succeeded,
    loads.error,
    loads.succeeded_at,
    (select count(*) from published.doubts as doubts where starts_with(doubts.path || '/', loads.path || '/')) as doubts,
    (
        select count(*) from stored.files as files
        where files.status = 'quarantined' and starts_with(files.path || '/', loads.path || '/')
    ) as quarantined,
    $data_bytes::bigint as data_bytes
from loads
where loads.path is not null
