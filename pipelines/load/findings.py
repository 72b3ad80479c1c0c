"""Tracks when each finding was first seen, and lists the findings that are new in a load."""

from collections.abc import Callable, Iterable, Mapping
from operator import itemgetter

from runlake.pipelines.model.report import NewFinding
from runlake.pipelines.model.rows import Row, RunRow, to_rows
from runlake.schemas.stored import FINDINGS, SEVERITIES, SQL_FINDINGS
from runlake.warehouse.storage import parquet
from runlake.warehouse.storage.manifest import Snapshot

# The step and the message of one finding change as its run goes on.
_SAME = ("kind", "severity", "split", "metric")


def note_first_seen(rows: Iterable[Row], earlier: Iterable[Row], run_column: str, now: int) -> None:
    """Set each finding's `first_seen_at` to that of the same finding in `earlier`, or to `now` if it is new.

    `run_column` is the column that identifies a finding's run.
    """
    identity = itemgetter(run_column, *_SAME)
    known = {identity(row): row["first_seen_at"] for row in earlier}
    for row in rows:
        row["first_seen_at"] = known.get(identity(row), now)


def new_findings(
    before: Snapshot, after: Snapshot, started_at: int, runs: Callable[[], Mapping[str, RunRow]]
) -> list[NewFinding]:
    """Return the findings first seen by the load that began at `started_at`, worst first.

    Skip those of copies. `before` and `after` are the snapshots around that load, and `runs` is called only if there
    are new findings.
    """
    found = []
    for table, owner in (FINDINGS, "revision"), (SQL_FINDINGS, "run_id"):
        written = parquet.read_files(after.root, table, [*{*after.files(table)} - {*before.files(table)}])
        if rows := [row for row in to_rows(written) if row["first_seen_at"] == started_at]:
            counted = {getattr(run, owner): run for run in runs().values() if not (run.forgotten or run.duplicate_of)}
            found += [
                NewFinding(run.run_id, run.run, **{name: row[name] for name in (*_SAME, "step", "message")})
                for row in rows
                if (run := counted.get(row[owner]))
            ]
    return sorted(found, key=lambda each: (-SEVERITIES.index(each.severity), each.run, each.kind, each.step or 0))
