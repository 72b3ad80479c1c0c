"""Publishes manifests and removes expired files. Each step is safe without a lock. See docs/storage.md."""

import os
import re
import time
from collections.abc import Collection, Iterable
from contextlib import suppress
from fnmatch import fnmatch

from runlake.errors import ConflictError, WarehouseError
from runlake.schemas.stored import STORED
from runlake.warehouse.storage import disk
from runlake.warehouse.storage.location import DATA, MANIFESTS, SPARE, SPARE_MANIFEST, STATUS
from runlake.warehouse.storage.manifest import (
    NO_GRACE,
    DamageError,
    DataFile,
    Manifest,
    RetiredFile,
    Snapshot,
    encode,
    manifest_key,
    manifest_numbers,
    read_manifest,
    read_snapshot,
)
from runlake.warehouse.storage.store import FileStore

REVISION_BLOCK = 1 << 24
KEPT_MANIFESTS = 10

_DATA_KEY = re.compile(rf"{DATA}/(?:{'|'.join(STORED)})/[0-9a-f]{{24}}\.parquet(?:{re.escape(SPARE)})?")


def first_manifest() -> Manifest:
    return Manifest(os.urandom(16).hex(), 0, None, time.time(), REVISION_BLOCK)


def next_manifest(parent: Manifest, live: Iterable[DataFile], next_revision: int, grace_s: float) -> Manifest:
    now, live = time.time(), tuple(live)
    paths = {file.path for file in live}
    retired = [file for file in parent.retired if now < file.retired_at + grace_s or file.retired_at == NO_GRACE]
    retired += [RetiredFile(file.path, file.checksum, now) for file in parent.live if file.path not in paths]
    return Manifest(parent.warehouse_id, parent.number + 1, parent.number, now, next_revision, live, tuple(retired))


def publish(root: FileStore, manifest: Manifest) -> Snapshot:
    """Commit by creating the manifest's file, and return the new snapshot.

    Raise `ConflictError` if another writer won.
    """
    key, content = manifest_key(manifest.number), encode(manifest)
    # Old manifests are removed, so a free name alone does not show that nobody else has committed.
    if _newest_number(root) >= manifest.number:
        raise conflict(root)
    try:
        root.create(key, content)
    except (OSError, WarehouseError) as error:
        # Over a network, a write can succeed and its answer be lost. Sent again, it then finds its own file.
        try:
            found = root.read(key)
        except FileNotFoundError:
            raise conflict(root) if isinstance(error, FileExistsError) else error from None
        if found != content:
            raise conflict(root) from None
        root.sync([key])
    # The name may have been used and freed again while this writer was held up after its first look.
    if _newest_number(root) >= manifest.number + KEPT_MANIFESTS:
        raise conflict(root)
    return Snapshot(root, manifest)


def conflict(root: FileStore) -> ConflictError:
    return ConflictError(f"Another writer committed to {root} first. Nothing was lost. Try again later.")


def keep_spare(snapshot: Snapshot) -> None:
    """Save a spare copy of the snapshot's manifest, so that losing the original can be detected and repaired."""
    if read_spare(snapshot.root) != snapshot.manifest:
        snapshot.root.replace(SPARE_MANIFEST, encode(snapshot.manifest))


def read_spare(root: FileStore) -> Manifest | None:
    with suppress(DamageError):
        return read_manifest(root, SPARE_MANIFEST, to_write=True)
    return None


def read_newest(root: FileStore) -> Snapshot:
    """Read the newest snapshot for a writer. Raise `DamageError` if the spare copy shows that a later manifest is lost.

    Building on an older manifest would make clean-up delete the lost commit's files as unlisted.
    """
    spare = read_spare(root)
    snapshot = read_snapshot(root, to_write=True)
    if spare and spare.number > snapshot.number:
        raise DamageError(root.path(manifest_key(spare.number)), "is missing")
    return snapshot


def is_newest(snapshot: Snapshot) -> bool:
    return _newest_number(snapshot.root) == snapshot.number


def _newest_number(root: FileStore) -> int:
    return max(manifest_numbers(root), default=-1)


def data_keys(root: FileStore) -> set[str]:
    """List every file under `data` that runlake wrote, committed or not."""
    return set(filter(_DATA_KEY.fullmatch, root.walk(DATA)))


def written_keys(root: FileStore) -> set[str]:
    """List the files that clean-up considers: all data files, and the temporary drafts of other files."""
    others = [*root.entries(), *root.walk(MANIFESTS), *(() if root.is_remote else root.walk(STATUS))]
    return data_keys(root) | {key for key in others if fnmatch(key.rpartition("/")[2], disk.DRAFTS)}


def unlisted(manifest: Manifest, keys: Collection[str]) -> list[str]:
    listed = {file.path for file in manifest.live} | {file.path for file in manifest.retired}
    return [key for key in keys if key.removesuffix(SPARE) not in listed]


def remove_expired(snapshot: Snapshot, stored: Collection[str], grace_s: float) -> list[str]:
    """Delete old manifests and the `stored` files whose grace period is over, and return the keys that remain.

    `stored` has the keys of the files that exist. Only those that the storage refused to delete count as remaining.
    """
    now = time.time()
    expired = {file.path for file in snapshot.manifest.retired if now >= file.retired_at + grace_s}
    ordinary = snapshot.manifest.provisional and snapshot.manifest.provisional.since
    old = (manifest_key(number) for number in manifest_numbers(snapshot.root)[:-KEPT_MANIFESTS] if number != ordinary)
    return snapshot.root.delete([*(key for key in stored if key.removesuffix(SPARE) in expired), *old])
