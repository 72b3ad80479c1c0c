"""Take dead rows and retired files off the storage at once, without waiting for merges and the grace period."""

from collections.abc import Collection, Iterable, Iterator

import numpy as np
from msgspec.structs import replace

from runlake.schemas.arrow import sort_rows
from runlake.schemas.stored import STORED
from runlake.warehouse.storage import commit, parquet
from runlake.warehouse.storage.location import DATA, SPARE
from runlake.warehouse.storage.manifest import NO_GRACE, DataFile, Manifest, RetiredFile, Snapshot
from runlake.warehouse.storage.merge import LiveRevisions
from runlake.warehouse.storage.store import FileStore


def without_dead_rows(root: FileStore, files: Iterable[DataFile], in_use: LiveRevisions | None) -> Iterator[DataFile]:
    """Rewrite each file that has dead or deleted rows without them, and yield the new files and the untouched ones.

    A row is dead if its revision is not `in_use`. That is None for a table whose rows are replaced by key.
    """
    for file in files:
        table, live = STORED[file.table], None
        if in_use:
            held = np.unique(parquet.read_files(root, table, [file], columns=["revision"])[0])
            live = held[np.isin(held, in_use.revisions)].tolist()
        if not file.deleted and (live is None or len(live) == file.revisions):
            yield file
            continue
        rows = sort_rows(table, parquet.read_files(root, table, [file], live))
        for new in parquet.write_rows(root, table, rows, bool(file.appended_to)):
            yield replace(new, commit=file.commit)


def without_grace(manifest: Manifest, stored: Collection[str]) -> Manifest:
    """Return the manifest with every `stored` data file that is not live marked for immediate removal.

    `stored` has the keys of the files that exist. The mark is committed, so the next writer finishes the removal if
    this one is killed.
    """
    paths = {key.removesuffix(SPARE) for key in stored if key.startswith(f"{DATA}/")}
    paths -= {file.path for file in manifest.live}
    return replace(manifest, retired=tuple(RetiredFile(path, "", NO_GRACE) for path in sorted(paths)))


def remove_marked(snapshot: Snapshot) -> list[str]:
    """Delete the retired files that have no grace period, and return the keys that the storage refused to delete."""
    marked = {file.path for file in snapshot.manifest.retired if file.retired_at == NO_GRACE}

    def present() -> list[str]:
        return sorted(key for key in commit.data_keys(snapshot.root) if key.removesuffix(SPARE) in marked)

    if not marked or not (keys := present()):
        return []
    snapshot.root.delete(keys)
    return present()


def outlive_manifests(snapshot: Snapshot) -> Snapshot:
    """Remove all earlier manifests, by committing the same content `KEPT_MANIFESTS` times so that they expire.

    Removing them sooner would free the number of a commit that a slow writer is about to make.
    """
    for _ in range(commit.KEPT_MANIFESTS):
        parent = snapshot.manifest
        manifest = replace(parent, number=parent.number + 1, parent=parent.number, retired=())
        snapshot = commit.publish(snapshot.root, manifest)
    commit.keep_spare(snapshot)
    commit.remove_expired(snapshot, (), 0)
    return snapshot
