"""MLflow's file store, and its database in SQLite or PostgreSQL. A run's files or rows go in, and its logs come out.

Read `reader.py` first. `history.py` turns metric rows into a log, `server.py` copies runs from PostgreSQL, and
`machine.py` names the system metrics.
"""

import re

from runlake.pipelines.model.formats import DATABASES, Format

_RUN = re.compile(r".*/[0-9a-f]{32}(?=/(metrics|params|tags)(/|$))")


def _run_folder(folder: str) -> str | None:
    is_likely = "/metrics" in folder or "/params" in folder or "/tags" in folder
    return match[0] if is_likely and (match := _RUN.match(folder)) else None


FORMAT = Format(
    "mlflow",
    version=2,
    reader=f"{__name__}.reader",
    paths=rf"/[0-9a-f]{{32}}/(meta\.yaml|(metrics|params|tags)/.+)$|{DATABASES}",
    priority=4,
    matches_whole_path=True,
    is_store=True,
    has_run_ids=True,
    is_appended_to=True,
    has_plain_lines=True,
    journal="-wal",
    run_folder=_run_folder,
)
