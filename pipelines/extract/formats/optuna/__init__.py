"""Optuna's SQLite database. `reader.py` yields a log for each trial, which the linker joins to the trial's own logs."""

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
