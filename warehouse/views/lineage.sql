-- One row per ancestor and descendant of a run, and one for the run itself.
create macro lineage(run_name) as table
with recursive links as (
    select run_id, run, parent_run_id, parent_run, parent_step from published.provenance as known
),

ancestors as (
    select links.*, 0::bigint as generation from links where run_name in (run, run_id)
    union all
    select links.*, generation - 1 from ancestors join links on links.run_id = ancestors.parent_run_id
),

descendants as (
    select links.*, 0::bigint as generation from links where run_name in (run, run_id)
    union all
    select links.*, generation + 1 from descendants join links on links.parent_run_id = descendants.run_id
)

select run_id, run, generation, parent_run, parent_step
from (select * from ancestors union select * from descendants) as family
order by generation, run
