"""Provisional commits, with which `serve` can commit every second while disk use stays flat.

A provisional commit is as durable as any other, but the catalog is not rebuilt for it. So no BI tool can be reading
the files that it adds, and if a later commit retires them, they are kept for minutes and not for the grace period.
A reader that may need them for longer leaves a hold, which the next commit honours. See docs/storage.md.
"""

import time
from collections.abc import Collection

from msgspec.structs import replace

from runlake.warehouse.storage.location import HOLDS, Warehouse
from runlake.warehouse.storage.manifest import (
    DamageError,
    Manifest,
    Provisional,
    Snapshot,
    manifest_key,
    read_manifest,
    read_snapshot,
)
from runlake.warehouse.storage.store import FileStore

BRIEF_GRACE_S = 120
CATALOG_LAG_S = 300
"""Commits may be provisional for this long after an ordinary one."""


def read_held_snapshot(warehouse: Warehouse) -> Snapshot:
    """Return the newest snapshot, and make sure that its files are kept for the whole grace period.

    The files of a provisional commit, such as `serve` makes, may be deleted within minutes, so this writes a hold file
    that protects them. A reader that cannot write one gets the last ordinary commit instead.
    """
    snapshot = read_snapshot(warehouse)
    root, provisional = snapshot.root, snapshot.manifest.provisional
    if provisional is None:
        return snapshot
    try:
        root.replace(f"{HOLDS}/{snapshot.number}", "\n".join(provisional.paths).encode())
    except OSError:
        try:
            return Snapshot(root, read_manifest(root, manifest_key(provisional.since)))
        except DamageError:
            if read_snapshot(root).number == snapshot.number:
                raise
            return read_held_snapshot(root)  # A later ordinary commit has let that manifest go.
    return snapshot


def read_holds(root: FileStore, parent: Manifest) -> dict[str, list[str]]:
    """Read the hold files that readers have left, and return the data paths that each protects, by the hold's key.

    `parent` is the last commit's manifest. If it involves no provisional files, the result is empty. If another user's
    holds cannot be read, every provisional file counts as held.
    """
    paths = [file.path for file in parent.retired if file.is_provisional]
    if not (parent.provisional or paths):
        return {}
    keys = [f"{HOLDS}/{parent.number}"]
    try:
        keys = [f"{HOLDS}/{name}" for name in root.entries(HOLDS) if name.isdigit()]
        return {key: root.read(key).decode().split() for key in keys}
    except PermissionError:
        paths += parent.provisional.paths if parent.provisional else ()
        return dict.fromkeys(keys, paths)


def may_be_provisional(parent: Manifest, grace_s: float) -> bool:
    """Tell whether the next commit may be provisional: the last ordinary one is recent, and the grace period long.

    A provisional commit skips rebuilding `runlake.duckdb`. `parent` is the last commit's manifest.
    """
    catalog_at = parent.provisional.since_at if parent.provisional else parent.committed_at
    return parent.number > 0 and grace_s > 2 * CATALOG_LAG_S and 0 <= time.time() - catalog_at < CATALOG_LAG_S


def with_provisional_files(
    manifest: Manifest, parent: Manifest, held: Collection[str], is_provisional: bool
) -> Manifest:
    """Return `manifest` with its bookkeeping of provisional files brought up to date.

    `parent` is the previous commit's manifest. Files that only provisional commits added get the brief grace period
    when retired, unless they are `held` by a reader. If this commit `is_provisional`, its `provisional` field lists the
    live files of that kind.
    """
    young = set(parent.provisional.paths if parent.provisional else ())
    retired = []
    for file in manifest.retired:
        is_brief = (file.is_provisional or file.path in young) and file.path not in held
        if not is_brief or manifest.committed_at < file.retired_at + BRIEF_GRACE_S:
            retired.append(file if file.is_provisional == is_brief else replace(file, is_provisional=is_brief))
    provisional = None
    if is_provisional:
        lasting = ({file.path for file in parent.live} - young).union(held)
        paths = tuple(file.path for file in manifest.live if file.path not in lasting)
        provisional = replace(parent.provisional or Provisional(parent.number, parent.committed_at), paths=paths)
    return replace(manifest, retired=tuple(retired), provisional=provisional)
