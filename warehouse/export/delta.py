"""Export to Delta Lake, in a folder or a bucket: a Delta table for each published table."""

import re
from contextlib import nullcontext
from fnmatch import fnmatch
from pathlib import Path

import msgspec

from runlake.errors import ExportError, UsageError, WarehouseError
from runlake.schemas.published import PUBLISHED
from runlake.warehouse.export import delta_parts, local
from runlake.warehouse.export.delta_log import DeltaLog
from runlake.warehouse.export.delta_parts import DeltaFile, DeltaPart
from runlake.warehouse.export.job import Exported, Fingerprint, Job, fingerprint_of
from runlake.warehouse.export.source import GROUPS, POINTS, SnapshotReader
from runlake.warehouse.storage.disk import DRAFTS
from runlake.warehouse.storage.location import EXPORT_MARKER
from runlake.warehouse.storage.provisional import read_held_snapshot
from runlake.warehouse.storage.store import FileStore

# deltalake takes every path for a URL, and would write the log of `a%20b` into `a b`.
_MISREAD = re.compile(r"%[0-9a-fA-F]{2}|[\\\x00-\x1f\x7f]")


class _DeltaMarker(msgspec.Struct):
    fingerprint: Fingerprint = msgspec.field(name="stamp")
    versions: dict[str, int]
    """The Delta version of each table. Together they are one snapshot."""
    parts: dict[str, list[DeltaPart]]
    """The parts of each table group, by the group's name."""

    def files(self, table: str) -> set[str]:
        return {name for parts in self.parts.values() for part in parts for name in part.files.get(table, ())}

    def runs(self) -> set[str]:
        return {id for part in self.parts.get(POINTS.name, ()) for id in part.versions}


def export_delta(job: Job, store: FileStore) -> Exported:
    if misread := _MISREAD.search(Path(str(store)).as_posix()):
        raise UsageError(
            f"Cannot export to {store}: Delta's readers misread {misread[0]!r} in a path. Choose a path without it."
        )
    try:
        with nullcontext() if store.is_remote else local.locked(Path(str(store)), job):
            return _update(job, store)
    except (OSError, WarehouseError) as error:
        raise ExportError(
            f"The export to {store} did not finish: {str(error).rstrip('.')}. "
            "Each of its tables is whole, and the next export catches up."
        ) from error


def _update(job: Job, store: FileStore) -> Exported:
    snapshot = read_held_snapshot(job.root)
    fingerprint = fingerprint_of(snapshot)
    previous = _previous_export(store) or _claim(store, fingerprint)
    is_current = job.is_current(str(store), previous.fingerprint, fingerprint)
    logs = {name: DeltaLog(store, table) for name, table in PUBLISHED.items()}
    if is_current and previous.versions and all(log.holds_only(previous.files(name)) for name, log in logs.items()):
        return Exported(str(store), changed=False)

    reusable = previous.parts if previous.fingerprint.layout == fingerprint.layout and not job.replace else {}
    listed = {name: log.sizes for name, log in logs.items()}
    marker, runs = _DeltaMarker(fingerprint, {}, {}), []
    new: list[DeltaFile] = []
    with SnapshotReader(snapshot) as reader:
        for group in GROUPS:
            parts, batches = delta_parts.plan(reusable.get(group.name, ()), reader.parents(group), listed)
            for batch in batches:
                part, files = delta_parts.write_part(store, reader, group, batch)
                parts.append(part)
                new += files
                runs += batch if group is POINTS else []
            marker.parts[group.name] = parts
    store.sync([f"{file.table}/{file.name}" for file in new])

    # Delta has no commit across tables. With all files written first, the tables disagree only for a moment.
    note = f"runlake commit {snapshot.manifest.number}"
    for name, log in logs.items():
        added = [file for file in new if file.table == name]
        marker.versions[name] = log.commit(marker.files(name) & log.sizes.keys(), added, note)
    store.replace(EXPORT_MARKER, msgspec.json.encode(marker))
    return Exported(str(store), True, len(runs), sum(run.points for run in runs), len(previous.runs() - marker.runs()))


def _previous_export(store: FileStore) -> _DeltaMarker | None:
    """Return the marker of the Delta export in `store`, or None if it is empty. Raise if it holds anything else."""
    try:
        return msgspec.json.decode(store.read(EXPORT_MARKER), type=_DeltaMarker)
    except FileNotFoundError:
        # An export that is killed while it writes its first marker leaves a hidden draft.
        if all(name in local.OS_FILES or fnmatch(name, DRAFTS) for name in store.entries()):
            return None
    except (NotADirectoryError, ValueError, msgspec.DecodeError):
        pass
    raise ExportError(
        f"{store} exists and is not an earlier export to Delta Lake, so it was left as it is. "
        "Remove it, or name a new or empty folder."
    )


def _claim(store: FileStore, fingerprint: Fingerprint) -> _DeltaMarker:
    """Write the file that marks `store` as a Delta export, listing no data yet.

    It comes before any table, so that an interrupted export is recognised and can be continued.
    """
    marker = _DeltaMarker(fingerprint, {}, {})
    store.replace(EXPORT_MARKER, msgspec.json.encode(marker))
    store.sync([EXPORT_MARKER])
    return marker
