"""A team's own checks: the rows of each `checks/NAME.sql` become findings of kind NAME."""

from collections import Counter
from collections.abc import Set

import pyarrow as pa
from msgspec.structs import replace

from runlake.pipelines.checks.finding import metric_columns
from runlake.pipelines.load.findings import note_first_seen
from runlake.pipelines.model.rows import Row, from_rows, to_rows
from runlake.schemas.stored import RUNS, SQL_FINDINGS
from runlake.schemas.validation import validate
from runlake.warehouse.query.checks import run_scripts
from runlake.warehouse.query.definitions import read_scripts
from runlake.warehouse.storage import parquet
from runlake.warehouse.storage.location import USER_CHECKS
from runlake.warehouse.storage.manifest import Snapshot
from runlake.warehouse.storage.upsert import Upsert
from runlake.warehouse.writer import Writer


def run_sql_checks(writer: Writer, timeout_s: float, now: int) -> list[str]:
    """Run the user's SQL checks, commit their findings if changed, and return a warning for each broken check.

    A check can depend on the time, on tags and on the user's views, so every load runs them all.
    """
    snapshot, scripts = writer.snapshot, read_scripts(writer.root, USER_CHECKS)
    stored = {row["finding_id"]: row for row in to_rows(parquet.read(snapshot, SQL_FINDINGS))}
    run_ids = set(parquet.read(snapshot, RUNS, columns=["run_id"])[0].to_pylist())
    # A check that saw its own findings could keep them alive for ever.
    live = tuple(file for file in snapshot.manifest.live if file.table != SQL_FINDINGS.name)
    results = run_scripts(Snapshot(snapshot.root, replace(snapshot.manifest, live=live)), scripts, timeout_s)
    rows, warnings = [], []
    for script, result in zip(scripts, results, strict=True):
        try:
            rows += _findings(script.name, result, run_ids)
        except ValueError as error:
            warnings.append(f"{script.path} is broken: {error}. Its findings stay as they were. Correct or remove it.")
            rows += [row for row in stored.values() if row["kind"] == script.name]
    note_first_seen(rows, stored.values(), "run_id", now)
    changed = [row for row in rows if row != stored.get(row["finding_id"])]
    if (gone := stored.keys() - {row["finding_id"] for row in rows}) or changed:
        writer.commit([], [Upsert(validate(SQL_FINDINGS, from_rows(SQL_FINDINGS, changed)), sorted(gone))])
    return warnings


def _findings(kind: str, result: pa.Table | str, run_ids: Set[str]) -> list[Row]:
    if isinstance(result, str):
        raise ValueError(result)
    rows, counts = to_rows(result), Counter[str]()
    for row in rows:
        if (run_id := row["run_id"]) not in run_ids:
            raise ValueError(f"{run_id!r:.60} is not the run_id of a run")
        counts[run_id] += 1
        row |= {"finding_id": f"{kind}/{run_id}/{counts[run_id]}", "kind": kind, "first_seen_at": 0}
        row |= {"severity": row["severity"] or "error"} | ({} if row["split"] else metric_columns(row["metric"]))
    if len(failures := validate(SQL_FINDINGS, from_rows(SQL_FINDINGS, rows)).failures):
        raise ValueError(f"in {len(failures):,} of its rows, {failures['reason'][0]}")
    return rows
