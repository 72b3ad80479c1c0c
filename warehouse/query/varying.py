"""Which settings vary among some runs. `runs` is always a query for their `run_id`s."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from runlake.errors import UsageError
from runlake.schemas.stored import HYPERPARAMETERS
from runlake.warehouse.query.measures import suggestion

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

HYPERPARAMETER_NAMES = [column.name for column in HYPERPARAMETERS]

Matters = Callable[[str, str], bool]
"""Tells from a param's key and value whether it defines an experiment."""
ColumnFrom = Callable[[str], str | None]
"""Gives the column of `hyperparameters` that a param goes into."""


class Vocabulary(NamedTuple):
    """The functions that interpret the names of params.

    They are passed in, since `warehouse` cannot import `pipelines`.
    """

    matters: Matters
    column_from: ColumnFrom


class VaryingSettings(NamedTuple):
    varying: list[str]
    """The hyperparameters that have several values, and then the other params that do."""
    partly_known: list[str]
    """The params that have one value, and that some runs lack. A killed run lacks those that are saved at the end."""


def settings(
    connection: DuckDBPyConnection, runs: str, matters: Matters, column_from: ColumnFrom, with_seed: bool = False
) -> VaryingSettings:
    wanted = [name for name in HYPERPARAMETER_NAMES if name != "config_id" and (with_seed or name != "seed")]
    counts = ", ".join(f"count(distinct {name}), count({name})" for name in wanted)
    (row,) = connection.execute(f"select {counts} from hyperparameters where run_id in ({runs})").fetchall()
    columns = [name for name, count in zip(wanted, row[::2], strict=True) if count > 1]
    known_for = {name: count for name, count in zip(wanted, row[1::2], strict=True) if name in columns}
    # Frameworks have different params, so one that a run lacks is only remarkable among runs of the same format.
    keys = connection.execute(
        f"""
        with formats as (
            select run_id, format, count(*) over (partition by format) as runs
            from runs join hyperparameters using (run_id)
            where config_id is not null and run_id in ({runs})
        ),
        by_format as (
            select key, min(params.value) as example, count(*) as runs, count(*) < max(runs) as is_lacking,
                min(coalesce(number::text, params.value)) as lowest,
                max(coalesce(number::text, params.value)) as highest
            from params join formats using (run_id)
            group by key, format
        )
        select key, min(example), sum(runs), min(lowest) < max(highest) as varies
        from by_format group by key having varies or bool_or(is_lacking)
        order by key
        """
    ).fetchall()
    # A param adds nothing to the column that it goes into, unless that column is unknown for some of its runs.
    others = {
        key: varies
        for key, value, count, varies in keys
        if matters(key, value) and key not in columns and known_for.get(column_from(key) or "", 0) < count
    }
    return VaryingSettings(
        [*columns, *filter(others.get, others)], [key for key, varies in others.items() if not varies]
    )


def require_params(connection: DuckDBPyConnection, runs: str, names: Sequence[str]) -> None:
    """Refuse a name that is neither a hyperparameter nor a param of any of the runs."""
    keys = connection.execute(f"select distinct key from params where run_id in ({runs})").fetchall()
    known = dict.fromkeys([*HYPERPARAMETER_NAMES, *(key for (key,) in keys)])
    for name in names:
        if name not in known:
            advice = suggestion(name, list(known), "`runlake show RUN` lists a run's params.")
            raise UsageError(f"None of these runs has a hyperparameter or param {name!r}. {advice}")
