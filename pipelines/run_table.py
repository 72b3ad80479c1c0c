"""One table of runs, with a typed column for each param that varies and for each chosen metric."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pyarrow as pa
from duckdb import DuckDBPyConnection

from runlake.pipelines.checks.hyperparameters import column_from, defines_experiment
from runlake.schemas.arrow import arrow_schema
from runlake.schemas.published import PUBLISHED
from runlake.warehouse.query import measures, overview, varying
from runlake.warehouse.query.connection import connect_to
from runlake.warehouse.query.definitions import literal
from runlake.warehouse.query.filters import Filters
from runlake.warehouse.storage.manifest import read_snapshot

_LEADING = ("run", "run_id", "state", "last_step")
_MAX_MAIN_METRICS = 8
_UNSET = ("", "none", "null")
_INTEGER = re.compile(r"[+-]?[0-9]{1,19}")


def table(
    matching: str = "",
    warehouse: str | os.PathLike[str] | None = None,
    *,
    metrics: str | Iterable[str] | None = None,
    params: str | Iterable[str] | None = None,
    tags: str | Iterable[str] = (),
    since: str | None = None,
    user: str | None = None,
    where: str | None = None,
) -> pa.Table:
    """Return one row for each run whose name contains `matching`, in order of name. Copies are left out.

    `metrics` are metrics or benchmarks, each of which may end in `:best` or `:last`. The default is the runs' main
    metrics and losses. `params` are hyperparameters or keys of params. The default is those that vary. The other
    arguments filter as the options of `runlake runs` do.
    """
    with connect_to(read_snapshot(warehouse), script=where or "") as connection:
        Filters(since, user, where).apply(connection)
        runs = overview.selected_runs(matching, tags=_unique_names(tags))
        return table_of(
            connection,
            runs,
            None if metrics is None else _unique_names(metrics),
            None if params is None else _unique_names(params),
        )


def table_of(
    connection: DuckDBPyConnection, runs: str, metrics: Sequence[str] | None, params: Sequence[str] | None
) -> pa.Table:
    """Build the table that `table` describes, for the runs whose ids the SQL query `runs` selects."""
    rows = overview.records(
        connection,
        f"select {', '.join(_LEADING)}, {', '.join(varying.HYPERPARAMETER_NAMES)}"
        f" from runs join hyperparameters using (run_id, run) where run_id in ({runs}) order by run",
    )
    fields = {field.name: field for name in ("runs", "hyperparameters") for field in arrow_schema(PUBLISHED[name])}
    columns = {name: pa.array([row[name] for row in rows], fields[name].type) for name in _LEADING}
    if not rows:
        return pa.table(columns)
    if params is None:
        params = varying.settings(connection, runs, defines_experiment, column_from, with_seed=True).varying
    varying.require_params(connection, runs, params)
    run_ids = [row["run_id"] for row in rows]
    scores = _metric_columns(connection, runs, run_ids, metrics)
    logged = _params_by_key(connection, runs, params)
    # SQL and spreadsheets ignore the case of a column's name.
    taken = {name.lower() for name in (*columns, *scores)}
    for key in params:
        name = key
        while name.lower() in taken:
            name = f"params.{name}"
        taken.add(name.lower())
        if key in varying.HYPERPARAMETER_NAMES:
            columns[name] = pa.array([row[key] for row in rows], fields[key].type)
        else:
            columns[name] = _typed_column([logged[key].get(run_id, (None, None)) for run_id in run_ids])
    return pa.table(columns | scores)


def _unique_names(names: str | Iterable[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(dict.fromkeys(names))


def _metric_columns(
    connection: DuckDBPyConnection, runs: str, run_ids: Sequence[str], metrics: Sequence[str] | None
) -> dict[str, pa.Array]:
    """Return a column for each of `metrics`, in the order of `run_ids`.

    The default is the main metrics and losses. `runs` is an SQL query for the same ids.
    """
    wanted = []
    if metrics is None:
        main = measures.names_by_use(connection, measures.main_measure().values, runs)[:_MAX_MAIN_METRICS]
        wanted = [(measures.metric_measure(name), "") for name in dict.fromkeys([*main, *measures.LOSSES])]
    for given in metrics or ():
        name = re.sub(":(best|last)$", "", given)
        wanted.append((measures.find_measure(connection, name, runs), given[len(name) :]))
    columns = {}
    for measure, suffix in wanted:
        column = f"{suffix[1:]}_value" if suffix else "value"
        found = dict(connection.execute(f"select run_id, {column} from ({measure.values})").fetchall())
        values = pa.array([found.get(run_id) for run_id in run_ids], pa.float64())
        if metrics or values.null_count < len(values):
            columns[measure.name + suffix] = values
    return columns


def _params_by_key(connection: DuckDBPyConnection, runs: str, keys: Sequence[str]) -> Mapping[str, dict[str, Any]]:
    """Return the text and the number of each of these params, by key and run."""
    found: dict[str, dict[str, Any]] = {key: {} for key in keys}
    chosen = f"run_id in ({runs}) and key in ({', '.join(map(literal, keys)) or 'null'})"
    for key, run_id, *value in connection.execute(
        f"select key, run_id, value, number from params where {chosen}"
    ).fetchall():
        found[key][run_id] = value
    return found


def _typed_column(values: Sequence[tuple[str | None, float | None]]) -> pa.Array:
    """Build a param's column from (text, number) pairs, as booleans, integers, floats or else text.

    In a numeric or boolean column, the texts "", "none" and "null" become null.
    """
    known = [(text, number) for text, number in values if text is not None and text.lower() not in _UNSET]
    if not known or any(number is None for _, number in known):
        return pa.array([text for text, _ in values], pa.string())
    if all(text in ("true", "false") for text, _ in known):
        return pa.array([None if number is None else bool(number) for _, number in values], pa.bool_())
    if all(_INTEGER.fullmatch(text) and abs(int(text)) < 2**63 for text, _ in known):
        return pa.array([None if number is None else int(str(text)) for text, number in values], pa.int64())
    return pa.array([number for _, number in values], pa.float64())
