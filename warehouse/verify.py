"""Finds damaged files, and repairs the warehouse by moving them aside so that loading can continue."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from runlake.schemas.stored import (
    BY_FILE,
    BY_RUN,
    DOUBTS,
    FILES,
    INGESTS,
    METRICS,
    PARENTS,
    POINTS,
    PURGED_FILES,
    RUN_PARTS,
    RUNS,
    SQL_FINDINGS,
    STORED,
    TAGS,
)
from runlake.schemas.table import Table
from runlake.warehouse.catalog import refresh_catalog
from runlake.warehouse.storage import commit, parquet
from runlake.warehouse.storage.location import SET_ASIDE, SPARE, Warehouse, resolve
from runlake.warehouse.storage.lock import locked
from runlake.warehouse.storage.manifest import (
    DamageError,
    DataFile,
    Manifest,
    Snapshot,
    manifest_key,
    manifest_numbers,
    read_manifest,
)
from runlake.warehouse.storage.merge import revisions_of_points
from runlake.warehouse.storage.provisional import read_held_snapshot
from runlake.warehouse.storage.store import FileStore, writing

_REPAIR = "run `runlake verify --repair`"
_SPARE_IS_SOUND = f"Its spare copy is sound, so nothing is lost: {_REPAIR}."
_RUN_LISTS = (RUNS.name, RUN_PARTS.name)
_UNREAD = {"signature": "", "digest": None, "digest_size": None, "read_by": ""}
# A repair skips this many revisions, since lost commits may have used some that an export still holds.
_LOST_REVISIONS = commit.REVISION_BLOCK << 16


@dataclass(frozen=True)
class Problem:
    path: str
    fault: str
    """What is wrong, as the rest of a sentence that begins with the path."""
    advice: str

    def __str__(self) -> str:
        return f"{self.path} {self.fault}. {self.advice}"


def verify(
    warehouse: Warehouse,
    *,
    repair: bool = False,
    timeout_s: float = 600,
    notify: Callable[[str], None] = lambda message: None,
) -> list[Problem]:
    """Check the newest manifest, and every live file against its checksum and schema. Return what was found.

    Only `repair` takes the lock or changes anything, and it deletes nothing. `notify` hears what it did.
    """
    root = resolve(warehouse)
    problems = list(_problems(root))
    if problems and repair:
        with locked(root, timeout_s, notify), writing(root):
            _repair(root, notify)
    elif repair:
        # A restored or moved warehouse has no valid catalog, and perhaps no logs to ingest.
        with locked(root, timeout_s, notify), writing(root):
            if not (snapshot := commit.read_newest(root)).manifest.provisional:
                refresh_catalog(snapshot, notify)
    return problems


def _problems(root: FileStore) -> Iterator[Problem]:
    try:
        manifest = commit.read_newest(root).manifest
        manifest = read_held_snapshot(root).manifest if manifest.provisional else manifest
    except DamageError as error:
        manifest = _sound_manifests(root)[0]
        if manifest.number >= _newest_number(root):
            advice = _SPARE_IS_SOUND
        else:
            advice = f"Restore it from a backup, or {_REPAIR} to go back to commit {manifest.number}, and ingest again."
        yield Problem(error.path, error.fault, advice)
    for file in manifest.live:
        if fault := _fault(root, file):
            advice = f"Restore it from a backup, or {_REPAIR}. {_what_repair_loses(root, file)}"
            yield Problem(root.path(file.path), fault, _SPARE_IS_SOUND if _has_spare(root, file) else advice)


def _fault(root: FileStore, file: DataFile) -> str | None:
    try:
        parquet.open_checked(root, STORED[file.table], file)
    except DamageError as error:
        return error.fault
    return None


def _has_spare(root: FileStore, file: DataFile) -> bool:
    return _fault(root, replace(file, path=file.path + SPARE)) is None


def _newest_with_intact_runs(root: FileStore, manifests: Sequence[Manifest]) -> Manifest:
    """Return the first of `manifests` whose files of `runs` and `run_parts` are intact, or have an intact spare copy.

    Without those tables, the other rows of a snapshot cannot be tied to any run.
    """

    def is_lost(file: DataFile) -> bool:
        return file.table in _RUN_LISTS and bool(_fault(root, file)) and not _has_spare(root, file)

    return next(manifest for manifest in manifests if not any(map(is_lost, manifest.live)))


def _what_repair_loses(root: FileStore, file: DataFile) -> str:
    if file.table in _RUN_LISTS:
        if number := _newest_with_intact_runs(root, _sound_manifests(root)).number:
            return f"That goes back to commit {number}, the last with a sound list of runs. Then ingest again."
        return "No commit has a sound list of runs, so that starts empty, and only logs that exist can be loaded again."
    if file.table == TAGS.name:
        return "That drops the tags in it, which no log can restore."
    if file.table == SQL_FINDINGS.name:
        return "The next ingest runs the checks again, and takes their findings for new."
    if file.table == PURGED_FILES.name:
        return "The next ingest then loads the purged runs whose logs still exist."
    if file.table == DOUBTS.name:
        return "The next ingest lists the doubts again, including those that were accepted."
    if file.table == PARENTS.name:
        return "The next ingest finds the parents of runs again."
    if file.table == INGESTS.name:
        return "That drops the record of earlier loads, and no data of any run."
    return f"That drops its {file.rows:,} rows of {file.table}, and the next ingest restores those whose logs exist."


def _sound_manifests(root: FileStore) -> list[Manifest]:
    """Return the manifests that can be read, newest first, followed by an empty manifest as a last resort."""
    found = [spare] if (spare := commit.read_spare(root)) else []
    for number in manifest_numbers(root):
        with suppress(DamageError):
            found.append(read_manifest(root, manifest_key(number), to_write=True))
    empty = replace(found[0], number=0, live=(), retired=()) if found else commit.first_manifest()
    return [*sorted(found, key=lambda manifest: -manifest.number), empty]


def _newest_number(root: FileStore) -> float:
    """Return the highest commit number among the manifests and the spare copy, or infinity if there are none."""
    spare = commit.read_spare(root)
    return max([*manifest_numbers(root), *([spare.number] if spare else [])], default=float("inf"))


def _repair(root: FileStore, notify: Callable[[str], None]) -> None:
    # Read first, so that a commit by a writer that takes no lock fails this one.
    numbers, manifests = manifest_numbers(root), _sound_manifests(root)
    base = _newest_with_intact_runs(root, manifests)
    for file in base.live:
        if file.table in _RUN_LISTS and _fault(root, file):
            root.replace(file.path, root.read(file.path + SPARE))
    damaged = [file for file in base.live if _fault(root, file)]
    sound = replace(base, live=tuple(file for file in base.live if file not in damaged))
    live = _with_losses_marked(Snapshot(root, sound), damaged, notify)

    # Clean-up would delete these as unlisted, and they may be the only copy of what a lost commit added.
    known = {file.path for file in (*live, *sound.live)} | {file.path for file in sound.retired}
    strays = [key for key in commit.data_keys(root) if key.removesuffix(SPARE) not in known]
    for key in strays:
        root.replace(f"{SET_ASIDE}/{key}", root.read(key))

    root.sync([*(file.path for file in live), *(f"{SET_ASIDE}/{key}" for key in strays)])
    parent = replace(sound, number=max([*numbers, manifests[0].number]))
    next_revision = manifests[0].next_revision + _LOST_REVISIONS
    snapshot = commit.publish(root, commit.next_manifest(parent, live, next_revision, float("inf")))
    # After this commit, no other writer can still commit these files.
    if refused := root.delete(strays):
        notify(root.describe_refusal(refused))
    commit.keep_spare(snapshot)
    refresh_catalog(snapshot, notify)
    moved = f" Files moved to {root.path(SET_ASIDE)}: {len(strays):,}." if strays else ""
    notify(f"Repaired from commit {base.number}.{moved} Ingest the logs again to restore anything that is missing.")


def _with_losses_marked(sound: Snapshot, damaged: Sequence[DataFile], notify: Callable[[str], None]) -> list[DataFile]:
    """Rewrite `runs` and `files` so that the next ingest rereads each log that had rows in a `damaged` file.

    `sound` is the snapshot without those files. Return the new list of live files.
    """
    if not damaged:
        return list(sound.manifest.live)
    listed, files = parquet.read(sound, RUNS), parquet.read(sound, FILES)
    runs = pa.concat_tables([listed, parquet.read(sound, RUN_PARTS)])
    affected = _had_rows_in(runs, damaged, BY_RUN)
    if any(file.table == DOUBTS.name for file in damaged):
        affected = pc.or_(affected, runs["evidence"].is_valid())
    if any(file.table == PARENTS.name for file in damaged):
        for column in ("evidence", "starts_from", "forked_from"):
            affected = pc.or_(affected, runs[column].is_valid())
    affected = pc.and_not(affected, runs["forgotten"])
    runs = _set(runs, affected, {"content": 0})
    runs = _with_points_counted(sound, runs, _had_rows_in(runs, damaged, (METRICS,)))
    sources = pc.is_in(files["path"], pc.list_flatten(runs.filter(affected)["files"]))
    if any(file.table == DOUBTS.name for file in damaged):
        sources = pc.or_(sources, files["doubts"].is_valid())
    files = _set(files, pc.or_(sources, _had_rows_in(files, damaged, BY_FILE)), _UNREAD)
    if names := list(dict.fromkeys(runs.filter(affected)["run"].to_pylist())):
        notify(f"Runs that lost rows ({len(names):,}): {', '.join(names[:20])}{', ...' if len(names) > 20 else ''}")
    kept = [file for file in sound.manifest.live if file.table not in (*_RUN_LISTS, FILES.name)]
    marked = (RUNS, runs[: len(listed)]), (RUN_PARTS, runs[len(listed) :]), (FILES, files)
    return [*kept, *(file for table, rows in marked for file in parquet.write_rows(sound.root, table, rows))]


def _had_rows_in(owners: pa.Table, damaged: Sequence[DataFile], tables: Sequence[Table]) -> pa.Array:
    had = np.zeros(len(owners), bool)
    for file in damaged:
        if (table := STORED[file.table]) in tables:
            revisions = revisions_of_points(owners) if table in POINTS else owners["revision"]
            had |= np.array([file.may_hold([revision]) for revision in revisions.to_pylist()], bool)
    return pa.array(had)


def _with_points_counted(sound: Snapshot, runs: pa.Table, affected: pa.Array) -> pa.Table:
    """Recount `points` for the `affected` runs from the undamaged files, which may still hold some of their points."""
    revisions = revisions_of_points(runs)
    left = parquet.read(sound, METRICS, revisions.filter(affected).to_pylist(), ["revision"])[0].value_counts()
    counts = left.field("counts").take(pc.index_in(revisions, left.field("values"))).fill_null(0)
    runs = runs.set_column(
        runs.schema.get_field_index("points"), "points", pc.if_else(affected, counts, runs["points"])
    )
    return _set(runs, affected, {"appended": None})


def _set(rows: pa.Table, where: pa.Array, values: Mapping[str, object]) -> pa.Table:
    for name, value in values.items():
        column = pc.if_else(where, pa.scalar(value, rows[name].type), rows[name])
        rows = rows.set_column(rows.schema.get_field_index(name), name, column)
    return rows
