"""Load ML training logs into Parquet and DuckDB, and query every run with SQL.

Log files go in through `ingest`, and tables come out through `connect` and `table`. `__all__`, `runlake.plugins` and
`runlake.errors` are the public API. To follow a load through the code, read `pipelines/ingest.py` first.
"""

import importlib
from typing import TYPE_CHECKING

from runlake.errors import ExportError, LockTimeoutError, RunlakeError, UsageError, WarehouseError

if TYPE_CHECKING:
    from runlake import schemas
    from runlake.pipelines.explain.reading import explain
    from runlake.pipelines.explain.results import Explanation
    from runlake.pipelines.flows import ingest_flow
    from runlake.pipelines.ingest import ingest
    from runlake.pipelines.load.corrections import merge, split
    from runlake.pipelines.load.tags import tag
    from runlake.pipelines.model.report import Report
    from runlake.pipelines.run_table import table
    from runlake.warehouse.query.connection import connect

__all__ = [
    "Explanation",
    "ExportError",
    "LockTimeoutError",
    "Report",
    "RunlakeError",
    "UsageError",
    "WarehouseError",
    "connect",
    "explain",
    "ingest",
    "ingest_flow",
    "merge",
    "schemas",
    "split",
    "table",
    "tag",
]

# Imported on first use: Prefect alone takes longer to import than a small load takes to run.
_LAZY = {
    "Explanation": "runlake.pipelines.explain.results",
    "Report": "runlake.pipelines.model.report",
    "connect": "runlake.warehouse.query.connection",
    "explain": "runlake.pipelines.explain.reading",
    "ingest": "runlake.pipelines.ingest",
    "ingest_flow": "runlake.pipelines.flows",
    "merge": "runlake.pipelines.load.corrections",
    "split": "runlake.pipelines.load.corrections",
    "table": "runlake.pipelines.run_table",
    "tag": "runlake.pipelines.load.tags",
}


def __getattr__(name: str) -> object:
    if name == "schemas":
        return importlib.import_module("runlake.schemas")
    if name not in _LAZY:
        raise AttributeError(f"module 'runlake' has no attribute {name!r}")
    return getattr(importlib.import_module(_LAZY[name]), name)
