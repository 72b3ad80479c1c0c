"""The tables that are kept as Parquet.

A commit adds, replaces or removes rows of the tables in `BY_KEY`, such as `runs`, `files` and `tags`, by their
key. Every other table only gains rows: they carry the `revision` of their run or file, and count only while that is
its current one. The points of a run that has only grown keep the revision that they had.

This module lists all tables in `STORED`. `runs.py`, `logged.py`, `checks.py` and `files.py` declare them.
"""

from runlake.schemas.stored.checks import FINDINGS, RUN_METRICS, SQL_FINDINGS, TOKEN_COUNTERS
from runlake.schemas.stored.columns import (
    DOUBT_KINDS,
    FINAL_EVALUATION,
    METRIC,
    REVISION,
    SEVERITIES,
    SPLIT,
    SPLITS,
    STATES,
    STEP,
    TOKEN_METRICS,
)
from runlake.schemas.stored.files import BENCHMARKS, DOUBTS, FILES, INGESTS, PURGED_FILES, REJECTS
from runlake.schemas.stored.logged import CHECKPOINTS, METRICS, PARAMS, REPLACED_POINTS, SYSTEM_METRICS
from runlake.schemas.stored.runs import HYPERPARAMETERS, PARENTS, PROVENANCE, RUN_PARTS, RUNS, TAGS

__all__ = [
    "BENCHMARKS",
    "BY_FILE",
    "BY_KEY",
    "BY_RUN",
    "CHECKPOINTS",
    "DOUBTS",
    "DOUBT_KINDS",
    "FILES",
    "FINAL_EVALUATION",
    "FINDINGS",
    "HYPERPARAMETERS",
    "INGESTS",
    "METRIC",
    "METRICS",
    "PARAMS",
    "PARENTS",
    "POINTS",
    "PROVENANCE",
    "PURGED_FILES",
    "REJECTS",
    "REPLACED_POINTS",
    "REVISION",
    "RUNS",
    "RUN_METRICS",
    "RUN_PARTS",
    "SEVERITIES",
    "SPLIT",
    "SPLITS",
    "SQL_FINDINGS",
    "STATES",
    "STEP",
    "STORED",
    "SUMMARIES",
    "SYSTEM_METRICS",
    "TAGS",
    "TOKEN_COUNTERS",
    "TOKEN_METRICS",
]

BY_KEY = (DOUBTS, RUNS, RUN_PARTS, FILES, INGESTS, TAGS, PARENTS, SQL_FINDINGS, PURGED_FILES)
POINTS = (METRICS, REPLACED_POINTS)
BY_RUN = (*POINTS, PARAMS, CHECKPOINTS, SYSTEM_METRICS, RUN_METRICS, TOKEN_COUNTERS, FINDINGS)
SUMMARIES = (RUNS, RUN_METRICS, FINDINGS)
"""The tables that `runlake runs` reads in full."""
BY_FILE = (REJECTS, BENCHMARKS)
STORED = {table.name: table for table in (*BY_KEY, *BY_RUN, *BY_FILE)}
