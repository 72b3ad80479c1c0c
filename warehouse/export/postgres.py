"""Export to PostgreSQL: one transaction that deletes and copies the rows of what changed.

Neither `delete` nor `copy` blocks a reader, as `truncate` and `drop` would.
"""

from collections.abc import Sequence

import pyarrow as pa
from msgspec.structs import astuple

from runlake.common.postgres_url import Url
from runlake.warehouse.export import postgres_tables as tables
from runlake.warehouse.export import statements
from runlake.warehouse.export.job import Exported, Fingerprint, Job, fingerprint_of
from runlake.warehouse.export.postgres_functions import create_functions
from runlake.warehouse.export.postgres_session import Session, open_session
from runlake.warehouse.export.postgres_tables import EXPORT_INFO, TABLES, VERSIONS
from runlake.warehouse.export.source import GROUPS, POINTS, ParentRow, SnapshotReader, TableGroup
from runlake.warehouse.query.definitions import literal
from runlake.warehouse.storage.provisional import read_held_snapshot


def export_postgres(job: Job, url: Url) -> Exported:
    with open_session(url, job) as session:
        while True:
            session.begin()
            # Read under the lock, so that an export that had to wait does not put back an older snapshot.
            snapshot = read_held_snapshot(job.root)
            existing = tables.existing_columns(session)
            fingerprint, previous = fingerprint_of(snapshot), _read_fingerprint(session) if existing else None
            is_current = job.is_current(url.shown, previous, fingerprint)
            if not (changes := [*tables.missing_columns(existing), *tables.missing_identities(session)]):
                break
            _alter_tables(session, changes)
        new = [table for table in TABLES if table.name not in existing]
        if is_current and not new:
            return Exported(url.shown, changed=False)

        tables.create_schema(session)
        session.execute(*map(statements.create_table, new))
        full_reload = job.replace or bool(new) or previous is None or previous.layout != fingerprint.layout
        if full_reload:
            session.execute(*(f"delete from {name}" for name in existing))
        with SnapshotReader(snapshot, tables.storable) as source:
            written, removed = {group.name: _update(session, source, group) for group in GROUPS}[POINTS.name]
        if full_reload:
            # Building an index over loaded rows is several times quicker than loading into one.
            session.execute(*(sql for table in new for sql in tables.indexes(table)))
            session.execute(*(";".join([*statements.comments(table), f"analyze {table.name}"]) for table in TABLES))
            session.execute(*create_functions())
        _write_fingerprint(session, fingerprint)
        session.execute("commit")
    return Exported(url.shown, True, len(written), sum(run.points for run in written), removed)


def _alter_tables(session: Session, changes: Sequence[str]) -> None:
    """Run the `alter table` statements and commit at once, since they block readers even while waiting for a lock."""
    session.execute("set local lock_timeout = '5s'", *changes, f"update {EXPORT_INFO.name} set layout = ''", "commit")


def _update(session: Session, source: SnapshotReader, group: TableGroup) -> tuple[list[ParentRow], int]:
    """Bring a group's tables up to date.

    Return the runs, files or loads whose rows were written, and how many were deleted.
    """
    parents = source.parents(group)
    versions = {parent.exported_id: parent.version for parent in parents}
    sent = dict(session.query(f"select id, version from {VERSIONS.name} where kind = $1", group.name))
    if stale := [id for id, version in sent.items() if versions.get(id) != version]:
        ids = "$1::bigint[]" if group.key.type == "integer" else "$1"
        for table in group.tables:
            session.query(f"delete from {table.name} where {group.key.name} = any({ids})", stale)
        session.query(f"delete from {VERSIONS.name} where kind = $1 and id = any($2)", group.name, stale)
    if fresh := [parent for parent in parents if sent.get(parent.exported_id) != parent.version]:
        for table, rows in source.rows(group, fresh):
            session.copy(table.name, rows)
        version_rows = [{"kind": group.name, "id": parent.exported_id, "version": parent.version} for parent in fresh]
        session.copy(VERSIONS.name, pa.Table.from_pylist(version_rows))
    return fresh, len(sent.keys() - versions.keys())


def _read_fingerprint(session: Session) -> Fingerprint | None:
    rows = session.query(f"select warehouse_id, layout, content from {EXPORT_INFO.name}")
    return Fingerprint(*rows[0]) if rows else None


def _write_fingerprint(session: Session, fingerprint: Fingerprint) -> None:
    session.execute(
        f"delete from {EXPORT_INFO.name}",
        f"insert into {EXPORT_INFO.name} values ({', '.join(map(literal, astuple(fingerprint)))}, now())",
    )
