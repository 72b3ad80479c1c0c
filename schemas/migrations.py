"""How the rows of an older storage format become those of the current one.

A new table or a new nullable column needs nothing here: a file that lacks a column is read with nulls in it.
Any other change to a stored table takes one more entry in `MIGRATIONS`, which raises the format version.
Queries do not migrate, so a migration keeps the names and types of the columns that the published views use.
A new table that older warehouses must answer for too takes an entry in `DERIVED_TABLES`.
"""

from __future__ import annotations

from collections.abc import Callable
from importlib import import_module
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    import pyarrow as pa

Step = Callable[["pa.Table"], "pa.Table"]


def _renaming(**new_names: str) -> Step:
    return lambda rows: rows.rename_columns([new_names.get(name, name) for name in rows.column_names])


def _redacting(name: str) -> Step:
    """Return a step that calls this function of `migrate_secrets`. The import is lazy, since queries avoid pyarrow."""
    return lambda rows: getattr(import_module("runlake.schemas.migrate_secrets"), name)(rows)


def _redacted_segments(rows: pa.Table) -> pa.Table:
    from runlake.schemas.migrate_runs import as_segments

    return as_segments(_redacting("in_runs")(rows))


MIGRATIONS: list[dict[str, Step]] = [
    {
        "runs": _renaming(place="log_dir", opening="first_entry_hash", facts="metadata"),
        "rejects": _redacting("in_ragged_rows"),
        "files": _renaming(stamp="signature"),
    },
    {
        "runs": _redacted_segments,
        "run_parts": _redacted_segments,
        "params": _redacting("in_params"),
        "checkpoints": _redacting("in_checkpoints"),
        "findings": _redacting("in_findings"),
        "sql_findings": _redacting("in_findings"),
        "files": _redacting("in_files"),
        "rejects": _redacting("in_rejects"),
        "benchmarks": _redacting("in_benchmarks"),
        "ingests": _redacting("in_ingests"),
        "tags": _redacting("in_tags"),
    },
]
"""The first entry takes format 1 to 2, and so on. Each has a function for each table that it changes."""


class DerivedTable(NamedTuple):
    stored_since: int
    """The first format that stores it."""
    sql: str
    """A query for its rows in an older format. Queries run it, and the migration stores its result."""


# Formats 1 and 2 kept only a run's total of tokens. Its counter is the densest metric that adds up to that total.
_TOKEN_COUNTERS = """
with readings as (
    select runs.revision, runs.tokens, point.metric, point.step, point.value,
        point.value < lag(point.value) over (partition by runs.revision, point.metric order by point.step) as restarts
    from stored.metrics as point
    join shared.live_runs as runs on runs.revision_of_points = point.revision
    where point.split = 'train' and point.metric in ($token_metrics) and isfinite(point.value)
),
numbered as (
    select *, count(*) filter (restarts) over (partition by revision, metric order by step) as stretch from readings
),
stretches as (
    select revision, tokens, metric, min(step) as first_step, max(step) as last_step, max(value) as counted,
        sum(count(*)) over (partition by revision, metric) as points
    from numbered
    group by revision, tokens, metric, stretch
),
counters as (
    from stretches qualify abs(sum(counted) over (partition by revision, metric) - tokens) < 1
)
select revision, first_step, last_step, metric,
    sum(counted) over (partition by revision, metric order by first_step) - counted as tokens_before
from counters
qualify metric = first_value(metric) over (partition by revision order by points desc, metric)
"""
DERIVED_TABLES = {"token_counters": DerivedTable(3, _TOKEN_COUNTERS)}

# Later manifests list each file's columns.
FORMAT_1_COLUMNS = {
    "runs": """run_id run root path format status superseded duplicate_of model step_unit last_step max_steps
        progress last_epoch points final_loss best_eval_loss tokens runtime_s total_flos
        reported_train_batch_size reported_best_metric reported_best_checkpoint started_at modified_at
        revision place relative attached part stem number opening fingerprint content facts files
        digests forgotten""",
    "files": """path status format reason repairs size modified_at rejected revision stamp digest digest_size
        read_by""",
    "ingests": """ingest_id started_at finished_at paths runs_added runs_updated points_added files_loaded
        files_skipped files_quarantined files_missing rejected""",
    "metrics": "revision split metric step value epoch wall_time key source reader",
    "replaced_points": "revision split metric step value epoch wall_time key source reader",
    "params": "revision key value number from_path",
    "checkpoints": "revision step path on_disk abandoned",
    "run_metrics": """revision split metric points non_finite first_step last_step first_value last_value
        min_value max_value mean_value goal best_value best_step""",
    "findings": "revision kind severity split metric step message",
    "rejects": "revision line byte_offset key raw reason count",
}


def format_version() -> int:
    return len(MIGRATIONS) + 1


def steps_from(version: int, table: str) -> list[Step]:
    """Return the functions that migrate a table's rows from format `version` to the current one, in order."""
    return [migration[table] for migration in MIGRATIONS[version - 1 :] if table in migration]
