"""The query behind `runlake checkpoints`: which checkpoints are on disk, and which are safe to delete."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from runlake.warehouse.query.checkpoint_reasons import CheckpointScore, RunFacts, reasons_to_keep
from runlake.warehouse.query.definitions import literal
from runlake.warehouse.query.overview import Record, among, records

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_RUNS = """
select run_id, reported_best_checkpoint,
    case
        when state in ('running', 'stalled') then state
        -- A log without timestamps is only seen to be running once a second load finds that it has grown.
        when state = 'stopped' and not superseded
            and epoch(modified_at) > epoch(current_timestamp) - 24 * 3600 then 'may be running'
        when run_id in (select run_id from doubts where kind = 'several_runs') then 'may hold several trainings'
    end
from runs semi join saved using (run_id)
"""

_SCORES = """
-- A run that was never evaluated has only its training metrics to go by. One closing test changes nothing in that.
, wanted as (
    select run_id, split, metric, goal
    from run_metrics semi join saved using (run_id)
    where split <> 'summary'
    qualify metric not in ({no_scores}) and (split <> 'train' or (
        goal is not null and bool_and(split = 'train' or (split = 'test' and points = 1)) over (partition by run_id)
    ))
)

select saved.run_id, saved.path, concat_ws('/', nullif(wanted.split, 'eval'), wanted.metric) as name, name, goal, value,
    true
from saved
join wanted using (run_id)
join metrics as point on point.run_id = saved.run_id and point.step = saved.logged_step
    and point.split = wanted.split and point.metric = wanted.metric
union all
-- Only a result that names a checkpoint measures it. An earlier release recorded neither that name nor a limit.
select saved.run_id, saved.path, 'benchmark', concat_ws('/', task, metric, filter, shots), goal, value,
    partial is not null
from saved
join benchmarks as score on score.run_id = saved.run_id
    and if(partial is null, score.step = saved.step, score.checkpoint = parse_filename(saved.path) and not partial)
"""


def on_disk(
    connection: DuckDBPyConnection,
    run_ids: Sequence[str],
    may_be_score: Callable[[str], bool],
    series_of: Callable[[str], str],
) -> list[Record]:
    """List the checkpoints of these runs, or of all, each with the reasons to `keep` it and whether it is `deletable`.

    A path that several runs claim is deletable only if none of them has a reason to keep it. `may_be_score` tells
    whether a metric without a goal may measure quality, and `series_of` maps a path to a key that the successive saves
    of one model share.
    """
    claimants = f"select run_id from checkpoints where path in (select path from checkpoints where {among(run_ids)})"
    scope = f"with saved as (from checkpoints where on_disk and {f'run_id in ({claimants})' if run_ids else 'true'})"
    found = records(connection, f"{scope} from saved order by run, step, path")
    by_run: defaultdict[str, list[Record]] = defaultdict(list)
    for checkpoint in found:
        by_run[checkpoint["run_id"]].append(checkpoint)
    scores = _scores(connection, scope, may_be_score)
    for run_id, *facts in connection.execute(scope + _RUNS).fetchall():
        reasons = reasons_to_keep(by_run[run_id], scores[run_id], RunFacts(*facts), series_of)
        for checkpoint in by_run[run_id]:
            checkpoint["keep"] = ", ".join(reasons[checkpoint["path"]]) or None
    kept = {each["path"]: each["run"] for each in found if each["keep"]}
    for checkpoint in found:
        checkpoint["deletable"] = checkpoint["path"] not in kept
        if not (checkpoint["deletable"] or checkpoint["keep"]):
            checkpoint["keep"] = f"kept for {kept[checkpoint['path']]}"
    return [each for each in found if not run_ids or each["run_id"] in run_ids]


def _scores(
    connection: DuckDBPyConnection, scope: str, may_be_score: Callable[[str], bool]
) -> defaultdict[str, list[CheckpointScore]]:
    without_goal = connection.execute(
        "select metric from run_metrics group by metric having count(goal) = 0"
    ).fetchall()
    no_scores = ", ".join(map(literal, ["", *(metric for (metric,) in without_goal if not may_be_score(metric))]))
    by_run = defaultdict(list)
    for run_id, *measure in connection.execute(scope + _SCORES.format(no_scores=no_scores)).fetchall():
        by_run[run_id].append(CheckpointScore(*measure))
    return by_run
