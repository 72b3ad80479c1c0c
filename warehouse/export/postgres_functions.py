"""The macros as functions of PostgreSQL, made from the same SQL."""

import re
from collections.abc import Iterator

from runlake.schemas.published import MACROS
from runlake.warehouse.query.definitions import built_in_sql, literal, published_rows

_METRIC = "run_name text, split_name text, metric_name text"
SIGNATURES = {
    "at_step": ("n float8", "run text, step bigint, loss float8"),
    "at_tokens": ("n float8", "run text, step bigint, loss float8"),
    "at_time": ("seconds float8", "run text, step bigint, loss float8, estimated boolean"),
    "lineage": ("run_name text", "run_id text, run text, generation bigint, parent_run text, parent_step bigint"),
    "mean_curve": (_METRIC, "step bigint, mean float8, spread float8, runs bigint"),
    "curve": (
        f"{_METRIC}, width bigint = 20",
        "step bigint, value float8, smoothed float8, epoch float8, wall_time timestamptz",
    ),
}
"""Each macro's arguments and columns, whose types PostgreSQL must be told."""

# The macros keep to the SQL that both share, but for these two functions.
_SPELLINGS = {
    r"isfinite\(([\w.]+)\)": r"(abs(\1) < 'Infinity')",
    r"arg_max\(([\w.]+), ([\w.]+)\)": r"(max(array[\2, \1]))[2]",
}


def create_functions() -> Iterator[str]:
    for name, (arguments, columns) in SIGNATURES.items():
        query = built_in_sql(name, published_rows, has_tables=True).partition(" as table\n")[2]
        for pattern, spelling in _SPELLINGS.items():
            query = re.sub(pattern, spelling, query)
        # With a search path of its own, it finds the export's tables whatever the caller's path is.
        yield (
            f"create or replace function {name}({arguments}) returns table ({columns})"
            f" language sql stable set search_path from current as {literal(query)}"
        )
        yield f"comment on function {name}({arguments.replace(' = 20', '')}) is {literal(MACROS[name])}"
