"""`Writer`, through which loads and other changes commit to a warehouse."""

import math
import os
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from fnmatch import fnmatch
from typing import Self, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from runlake.errors import ConflictError, WarehouseError
from runlake.schemas.arrow import arrow_schema, sort_rows
from runlake.schemas.migrations import format_version
from runlake.schemas.stored import BY_FILE, BY_KEY, BY_RUN, FILES, POINTS, RUN_PARTS, RUNS, STORED
from runlake.schemas.table import Table
from runlake.warehouse.catalog import refresh_catalog
from runlake.warehouse.query.definitions import for_snapshot
from runlake.warehouse.storage import commit, disk, erase, location, merge, parquet, provisional, upsert
from runlake.warehouse.storage.lock import locked
from runlake.warehouse.storage.manifest import NO_GRACE, DamageError, DataFile, Snapshot, is_warehouse
from runlake.warehouse.storage.store import FULL, FileStore, writing
from runlake.warehouse.storage.upsert import Upsert

T = TypeVar("T")

# What a folder may hold and still become a warehouse: the user's settings, a creation that was cut short,
# and what systems put in an empty folder.
_HARMLESS = {
    *(location.SETTINGS, location.USER_VIEWS, location.USER_CHECKS, location.LOCK, location.LOCK_HOLDER),
    *("lost+found", ".DS_Store", ".gitkeep", ".gitignore"),
}


class Writer:
    """Commits to a warehouse, and creates it if there is none.

    It holds the warehouse's lock for the length of a `with` block, if the storage has locks.
    """

    snapshot: Snapshot

    def __init__(
        self,
        root: location.Warehouse,
        *,
        timeout_s: float = 600,
        grace_s: float = 24 * 3600,
        notify: Callable[[str], None] = lambda message: None,
        is_provisional: bool = False,
    ) -> None:
        self.is_provisional = is_provisional
        self.root = location.resolve(root)
        self._timeout_s, self._grace_s, self._notify = timeout_s, grace_s, notify
        self._notified: set[str] = set()
        self.races_lost = 0

    def run(self, action: Callable[[Self], T]) -> T:
        """Call `action` within a `with` block, and again on the newer snapshot if another writer commits first."""
        deadline = math.inf
        while True:
            try:
                with self:
                    return action(self)
            except ConflictError:
                # The timeout starts again whenever this writer gets a commit through.
                if deadline == math.inf or self._has_committed:
                    deadline = time.monotonic() + self._timeout_s
                if time.monotonic() >= deadline:
                    raise
                self.races_lost += 1
                self._notify_once(
                    f"Another writer committed to {self.root} first. Trying again for {self._timeout_s:g} s."
                )

    def __enter__(self) -> Self:
        self._is_refreshed = self._has_committed = self._is_drafting = False
        self._stored: set[str] = set()
        """What was in the store just before this writer's last commit."""
        with ExitStack() as stack, writing(self.root):
            # Before the lock too, whose file must not appear in a foreign folder or a newer warehouse.
            found = _existing_snapshot(self.root)
            self._has_lock = stack.enter_context(locked(self.root, self._timeout_s, self._notify))
            self.snapshot = (_existing_snapshot(self.root) if self._has_lock else found) or self._create()
            self._next_revision = self.snapshot.manifest.next_revision
            # First, since a full disk would fail all that follows. On Windows a stale catalog may still need the files.
            self._clean_up(math.inf if sys.platform == "win32" else self._grace_s)
            self._migrate()
            if self.snapshot.manifest.provisional and not self.is_provisional:
                self._publish(self.snapshot.manifest.live)  # An ordinary commit, so the catalog can list its files.
            # A new warehouse gets its catalog with its first commit, or else on exit.
            if self.snapshot.number:
                self._refresh()
            if left := erase.remove_marked(self.snapshot):
                self._notify_once(self._not_removed(left))
            self._lock = stack.pop_all()
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        with self._lock, writing(self.root):
            if error_type is None:
                # A catalog that could not be replaced may still name expired files.
                if self._is_refreshed or self._refresh():
                    self._clean_up(self._grace_s)
            elif error_type is DamageError and not commit.is_newest(self.snapshot):
                raise commit.conflict(self.root)  # The other writer has removed what this one can no longer commit.
            else:
                # What a failed load wrote is of no use, and may be what has filled the disk.
                with suppress(OSError, WarehouseError, ConflictError):
                    self._clean_up(math.inf)

    def reserve(self) -> int:
        """Reserve a block of 2^24 revision numbers that no committed row has used, and return the first."""
        self._next_revision += commit.REVISION_BLOCK
        return self._next_revision - commit.REVISION_BLOCK

    def commit(self, added: Sequence[DataFile], upserts: Sequence[Upsert]) -> None:
        """Publish new files, and changes to the tables that have a row for each key, in one step.

        Rows whose revision no run or file has after this commit are dead, so files come with their `runs` rows.
        """
        parent = self.snapshot.manifest
        with writing(self.root):
            changed = {each.rows.table.name for each in upserts}
            live = [file for file in parent.live if file.table not in changed]
            live += [replace(file, commit=parent.number + 1) for file in added]
            for each in upserts:
                live += upsert.apply(self.root, self.snapshot.files(each.rows.table), each, parent.number + 1)
            draft = Snapshot(self.root, replace(parent, live=tuple(live)))
            if self._is_drafting:
                self.snapshot = draft
                return
            self._publish(self._compact(draft))
            self._refresh()

    @contextmanager
    def erasing(self) -> Iterator[None]:
        """Combine all commits within the block into one, and then physically remove every dead row and retired file."""
        committed, self._is_drafting = self.snapshot, True
        try:
            yield
            draft = self.snapshot
        finally:
            self.snapshot, self._is_drafting = committed, False
        with writing(self.root):
            revisions_in_use, live = _live_revisions(draft), list[DataFile]()
            for table in STORED.values():
                live += erase.without_dead_rows(self.root, draft.files(table), revisions_in_use.get(table))
            self._publish(live, has_grace=False)
            self._refresh()
            if left := erase.remove_marked(self.snapshot):
                raise WarehouseError(self._not_removed(left))
            # Whichever writer got in first builds on this commit, and old manifests name no run.
            with suppress(ConflictError):
                self.snapshot = erase.outlive_manifests(self.snapshot)

    def _not_removed(self, keys: Sequence[str]) -> str:
        return (
            f"{len(keys):,} old files that may hold secrets or purged rows could not be removed, such as "
            f"{self.root.path(keys[0])}. Check your rights and close other programs. Each ingest tries again."
        )

    def _migrate(self) -> None:
        """Rewrite the files of an older storage format in one commit, so that a kill leaves no mix of formats.

        The old files may hold secrets that the new ones do not, so they get no grace period.
        """
        if not (outdated := [file for file in self.snapshot.manifest.live if file.is_outdated]):
            return
        live = [file for file in self.snapshot.manifest.live if not file.is_outdated]
        for file in outdated:
            table = STORED[file.table]
            rows = sort_rows(table, parquet.read_files(self.root, table, [file]))
            written = parquet.write_rows(self.root, table, rows, bool(file.appended_to))
            live += [replace(new, commit=file.commit) for new in written]
        for table in STORED.values():
            if sql := self.snapshot.derivation(table.name):
                rows = sort_rows(table, _query(self.snapshot, sql).cast(arrow_schema(table)))
                live += parquet.write_rows(self.root, table, rows)
        self._publish(live, has_grace=False)
        self._notify(f"Upgraded {self.root} to storage format {format_version()}. Older releases no longer open it.")

    def _publish(self, live: Sequence[DataFile], has_grace: bool = True) -> None:
        parent, stored = self.snapshot.manifest, commit.written_keys(self.root)
        new = {file.path for file in live} - {file.path for file in parent.live}
        if missing := new - stored:
            if not commit.is_newest(self.snapshot):
                raise commit.conflict(self.root)
            raise WarehouseError(
                f"{self.root.path(min(missing))} was written for this load but is not there, so nothing was committed. "
                "Every worker must see the warehouse at the same path, on shared storage."
            )
        self.root.sync(new)
        self._stored = set()  # A commit that reports failure may have landed, and list any of them.
        retired = (
            file
            for file in parent.retired
            if file.retired_at != NO_GRACE or not stored.isdisjoint((file.path, file.path + location.SPARE))
        )
        parent = replace(parent, retired=tuple(retired))
        manifest = commit.next_manifest(parent, live, self._next_revision, self._grace_s)
        manifest = replace(manifest, had_settings=parent.had_settings or location.SETTINGS in self.root.entries())
        holds = provisional.read_holds(self.root, parent)
        held = {path for paths in holds.values() for path in paths}
        is_provisional = self.is_provisional and has_grace and provisional.may_be_provisional(parent, self._grace_s)
        manifest = provisional.with_provisional_files(manifest, parent, held, is_provisional)
        self.snapshot = commit.publish(self.root, manifest if has_grace else erase.without_grace(manifest, stored))
        self._stored, self._has_committed = stored, True
        if holds:
            self.root.delete(list(holds))

    def _clean_up(self, grace_s: float) -> None:
        """Remove expired files, and what crashed, failed or retried writers left behind.

        A file that no manifest lists may be one that another writer is about to commit. Once this writer has
        committed, no writer that began earlier can. So only what was there before its own commit is removed.
        """
        stored = commit.written_keys(self.root) if self._has_lock else self._stored
        if not (self._has_lock or stored):
            return
        refused = commit.remove_expired(self.snapshot, stored, grace_s)
        unlisted = commit.unlisted(self.snapshot.manifest, stored)
        if not self._stored.issuperset(unlisted):
            # Their writer must be dead, as the lock is free. In case it is on a machine that does not see the lock,
            # commit first. Only a disk that is too full even for that leaves no choice but to trust the lock.
            try:
                self._publish(self.snapshot.manifest.live)
                commit.keep_spare(self.snapshot)
            except OSError as error:
                if error.errno not in FULL:
                    raise
        if refused := refused + self.root.delete(unlisted):
            self._notify_once(self.root.describe_refusal(refused))

    def _create(self) -> Snapshot:
        return commit.publish(self.root, commit.first_manifest())

    def _compact(self, draft: Snapshot) -> list[DataFile]:
        live = [file for table in BY_KEY for file in draft.files(table)]
        for table, revisions_in_use in _live_revisions(draft).items():
            live += merge.compact(
                self.root, table, draft.files(table), revisions_in_use, draft.number + 1, self._notify_once
            )
        return live

    def _refresh(self) -> bool:
        """Update the spare manifest and `runlake.duckdb`. Return False if the latter could not be replaced."""
        snapshot, self._is_refreshed = self.snapshot, False
        while True:
            commit.keep_spare(snapshot)
            self._is_refreshed = bool(snapshot.manifest.provisional) or refresh_catalog(snapshot, self._notify_once)
            # Without a lock, this may just have replaced what a later commit wrote.
            if commit.is_newest(snapshot):
                return self._is_refreshed
            snapshot = commit.read_newest(self.root)

    def _notify_once(self, message: str) -> None:
        """Pass a message to `notify`, unless this writer has already done so."""
        if message not in self._notified:
            self._notified.add(message)
            self._notify(message)


def _query(snapshot: Snapshot, sql: str) -> pa.Table:
    from runlake.warehouse.query.connection import open_duckdb

    with open_duckdb(snapshot) as connection:
        return connection.sql(for_snapshot(snapshot, sql)).to_arrow_table()


def _live_revisions(snapshot: Snapshot) -> dict[Table, merge.LiveRevisions]:
    """Return the live revisions of each table whose rows belong to a revision of a run or a file."""
    columns = "revision", "points_revision", "points", "appended", "forgotten"
    runs = pa.concat_tables([parquet.read(snapshot, each, columns=columns) for each in (RUNS, RUN_PARTS)])
    runs = runs.filter(pc.invert(runs["forgotten"]))
    began_with = np.asarray(runs["points"]) - np.asarray(runs["appended"].fill_null(0))
    of_points = merge.LiveRevisions.of(np.asarray(merge.revisions_of_points(runs)), began_with)
    revisions_in_use = dict.fromkeys(BY_RUN, merge.LiveRevisions.of(np.asarray(runs["revision"]), began_with))
    revisions_in_use |= dict.fromkeys(POINTS, of_points)
    if any(map(snapshot.files, BY_FILE)):
        revisions = np.asarray(parquet.read(snapshot, FILES, columns=["revision"])[0])
        revisions_in_use |= dict.fromkeys(BY_FILE, merge.LiveRevisions.of(revisions, np.zeros_like(revisions)))
    return revisions_in_use


def _existing_snapshot(root: FileStore) -> Snapshot | None:
    """Return the newest snapshot, or None if `root` is empty enough to become a warehouse.

    Raise for any other folder.
    """
    try:
        return commit.read_newest(root)
    except WarehouseError:
        names = root.entries().keys() - _HARMLESS
        if all(fnmatch(name, disk.DRAFTS) for name in root.entries(location.MANIFESTS)):
            names -= {location.MANIFESTS}
        if not names and not os.path.isfile(str(root)):
            return None
    if not is_warehouse(root):
        raise WarehouseError(
            f"{root} is not a runlake warehouse, and it is not an empty folder. "
            "Name a new or empty folder with -w or RUNLAKE_WAREHOUSE."
        )
    # Either it is damaged, or another writer has created it just now.
    return commit.read_newest(root)
