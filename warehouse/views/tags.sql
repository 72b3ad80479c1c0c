-- One row per tag of a run.
with live as (
    select run_id, run, aliases, tracker_tags, started_at, modified_at from stored.runs where not forgotten
),

ids as (
    -- A run that was made of several has the tags of each.
    select run_id, run, unnest(list_append(coalesce(aliases, []), run_id)) as id from live
),

of_users as (
    select ids.run_id, ids.run, tag.key, tag.value, tag.tagged_at, tag.removed
    from stored.tags as tag
    join ids on ids.id = tag.run_id
),

of_trackers as (
    select
        run_id,
        run,
        split_part(tag, '=', 1) as key,
        case when contains(tag, '=') then substr(tag, strpos(tag, '=') + 1) end as value,
        coalesce(started_at, modified_at, to_timestamp(0)) as tagged_at
    from (select *, unnest(tracker_tags) as tag from live)
)

select run_id, run, key, value, max(tagged_at) as tagged_at
from of_users
where removed is not true
group by run_id, run, key, value
union all
-- What the user has set or removed overrules the tracker.
select run_id, run, key, value, tagged_at
from of_trackers
anti join of_users using (run_id, key)
