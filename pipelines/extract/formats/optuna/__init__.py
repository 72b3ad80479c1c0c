"""Optuna's storage in SQLite: a run for each trial, which the linker joins to that trial's own logs."""

from runlake.pipelines.model.formats import SQLITE_FILES, Format

FORMAT = Format(
    "optuna",
    version=1,
    reader=f"{__name__}.reader",
    paths=SQLITE_FILES,
    priority=8,
    is_store=True,
    has_run_ids=True,
    holds_trials=True,
    journal="-wal",
)
