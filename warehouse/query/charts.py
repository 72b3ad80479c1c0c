"""The SQL of the page's curves. A long curve is cut into buckets of steps, which keep their mean and their range."""

from collections.abc import Sequence
from textwrap import indent

from runlake.warehouse.query.definitions import built_in_sql, published_rows

# A metric named like a timer may hold the duration of one step. A real timer ends at about the run's runtime.
_TIMERS = """\
with readings as (
    select run_id, metric, step, value, runtime_s, lag(value) over (partition by run_id, metric order by step) as before
    from metrics join runs using (run_id, run)
    where $runs and split = 'train' and metric similar to '.*(time|elapsed|sec|duration).*' and isfinite(value)
),
totals as (
    select *, sum(if(value >= before, value - before, value)) over (partition by run_id, metric order by step) as total
    from readings
),
true_timers as (
    from totals qualify max(total / runtime_s) over (partition by run_id, metric) between 0.9 and 1.001
)
select run_id, step, max(total) as seconds from true_timers group by run_id, step"""

AXES = {
    "step": "step",
    "epoch": "coalesce(epoch, if(step_unit = 'epoch', step, null))",
    "tokens": "tokens_seen.seen",
    "elapsed": "coalesce(epoch(wall_time) - epoch(started_at), timers.seconds)",
    "clock": "epoch(wall_time)",
}

_BUCKETS = """\
-- One row per bucket of steps: its last point, and the mean and range of its finite values.
-- The points of a short curve, and those that are zoomed in on, are each a bucket of their own.
with {tables}points as (
    select run_id, split, metric, step, value, {positions},
        case when {zoomed} < $low then 'before' when {zoomed} > $high then 'after' else 'shown' end as part
    from metrics{joins}
    where $runs and $metrics and split <> 'summary'
),
parts as (
    select run_id, split, metric, part, min(step) as first_step, max(step) as last_step,
        (max(step) - min(step) + 1.0) / $buckets as narrowest,
        10 ** floor(log10(narrowest)) as decade,
        -- With a round width, buckets end on the round steps at which runs are evaluated.
        case when count(*) <= if(part = 'shown', $points, $buckets) then 1
            when narrowest <= decade then decade
            when narrowest <= 2 * decade then 2 * decade
            when narrowest <= 5 * decade then 5 * decade
            else 10 * decade end as width
    from points
    group by run_id, split, metric, part
),
sized as not materialized (
    from points join parts using (run_id, split, metric, part)
)
select run_id, split, metric, step, value, {names},
    1 as points, isfinite(value)::bigint as finite, if(isfinite(value), value, null) as mean, mean as low, mean as high
from sized
where width = 1
union all
select run_id, split, metric, max(step) as step, arg_max(value, step) as value, {last_positions},
    count(*) as points,
    count(*) filter (isfinite(value)) as finite,
    avg(value) filter (isfinite(value)) as mean,
    min(value) filter (isfinite(value)) as low,
    max(value) filter (isfinite(value)) as high
from sized
where width <> 1
group by run_id, split, metric, part, if(step in (first_step, last_step), -1 - step, ceil(step / width))"""


def buckets_sql(axes: Sequence[str]) -> str:
    """Return an SQL template that downsamples curves into buckets, with each bucket's position on each of `axes`.

    The template's `$low` and `$high` give the zoomed range on the first axis.
    """
    tables = {}
    if "tokens" in axes:
        tables["tokens_seen"] = built_in_sql(
            "_tokens_seen", lambda table: f"(from {published_rows(table)} where $runs)"
        )
    if "elapsed" in axes:
        tables["timers"] = _TIMERS
    joins = ["join runs using (run_id)"] if {"epoch", "elapsed"} & set(axes) else []
    joins += [f"asof left join {name} using (run_id, step)" for name in tables]
    return _BUCKETS.format(
        tables="".join(f"{name} as (\n{indent(sql.strip(), '    ')}\n),\n" for name, sql in tables.items()),
        positions=", ".join(f"{AXES[axis]} as at_{axis}" for axis in axes),
        names=", ".join(f"at_{axis}" for axis in axes),
        zoomed=f"at_{axes[0]}",
        joins="".join(f"\n    {join}" for join in joins),
        last_positions=", ".join(f"arg_max(at_{axis}, step) as at_{axis}" for axis in axes),
    )


def curves_sql(axes: Sequence[str]) -> str:
    """Return an SQL template that gives each downsampled curve as lists, for the page.

    A curve has up to two rows: one for buckets of several points, and one for single points, which omits the
    aggregates.
    """
    lists = [
        *(f"if(count(at_{axis}) > 0, list(at_{axis}), null) as at_{axis}" for axis in axes if axis != "step"),
        *(f"if(max(points) > 1, list({name}), null) as {name}" for name in ("points", "finite", "mean", "low", "high")),
    ]
    # The lists of one row share an order, but it can be any. Sorting each here would cost more than the whole query.
    # Sorted input leaves them nearly in order, which makes the page's own sort quick.
    return f"""
        select run_id, split, metric, list(step) as step, list(value) as value, {", ".join(lists)}
        from ({buckets_sql(axes)} order by step)
        group by run_id, split, metric, points > 1"""
