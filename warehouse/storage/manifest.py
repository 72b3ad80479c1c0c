"""The manifest: which Parquet files make up the warehouse after one commit. See docs/storage.md."""

import os
import re
from bisect import bisect_left
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import msgspec
import xxhash

from runlake.errors import WarehouseError
from runlake.schemas.migrations import DERIVED_TABLES, FORMAT_1_COLUMNS, format_version, steps_from
from runlake.schemas.stored import STORED
from runlake.schemas.table import Table
from runlake.warehouse.storage.location import LOCK, MANIFESTS, SPARE_MANIFEST, Warehouse, resolve
from runlake.warehouse.storage.store import FileStore, unreadable

_NAME = re.compile(r"(0|[1-9][0-9]*)\.json")
_OPENING = b'{"format":"runlake"'


class DamageError(WarehouseError):
    """A stored file is missing, or is not as it was written."""

    def __init__(self, path: str, fault: str) -> None:
        super().__init__(path, fault)
        self.path, self.fault = path, fault

    def __str__(self) -> str:
        return f"{self.path} {self.fault}. Run `runlake verify` to see how to recover."


class DataFile(msgspec.Struct, frozen=True, omit_defaults=True):
    table: str
    path: str
    """Relative to the warehouse, with `/`."""
    rows: int
    size: int
    checksum: str
    first_revision: int = 0
    last_revision: int = 0
    revisions: int = 0
    """How many different revisions it holds. 0 for a table whose rows are replaced by key."""
    commit: int = 0
    """The commit that added its newest rows."""
    version: int = 1
    """The format version that it was written in."""
    columns: tuple[str, ...] = ()
    deleted: tuple[int, ...] = ()
    """The positions, from 0, of the rows that later commits replaced or removed by their key."""
    appended_to: tuple[int, ...] = ()
    """For a file of appended points, the sorted revisions that it adds to. Empty for other files."""

    def __post_init__(self) -> None:
        if not self.columns:
            msgspec.structs.force_setattr(self, "columns", tuple(FORMAT_1_COLUMNS.get(self.table, "").split()))

    @property
    def is_outdated(self) -> bool:
        return bool(steps_from(self.version, self.table))

    def may_hold(self, revisions: Sequence[int]) -> bool:
        """Tell whether the file may have rows of any of these revisions, which must be sorted."""
        if self.appended_to:
            return any(any_between(revisions, each, each) for each in self.appended_to)
        return not self.revisions or any_between(revisions, self.first_revision, self.last_revision)


NO_GRACE = 0.0
"""The `retired_at` of a file that holds secrets or purged rows, and is to be removed at once."""


class RetiredFile(msgspec.Struct, frozen=True, omit_defaults=True):
    path: str
    checksum: str
    retired_at: float
    is_provisional: bool = False
    """Whether it was live in provisional commits only, and no reader holds it."""


class Provisional(msgspec.Struct, frozen=True):
    """Marks a commit that does not rebuild `runlake.duckdb`, with the last commit that did and the files since."""

    since: int
    """The number of the last ordinary commit."""
    since_at: float
    paths: tuple[str, ...] = ()
    """The live files that were added since then, and that no reader holds."""


class Manifest(msgspec.Struct, frozen=True):
    warehouse_id: str
    number: int
    parent: int | None
    committed_at: float
    next_revision: int
    live: tuple[DataFile, ...] = ()
    retired: tuple[RetiredFile, ...] = ()
    had_settings: bool = False
    """Whether `runlake.toml` was there at this commit or an earlier one. A load then notices if it vanishes."""
    provisional: Provisional | None = None


class _Versions(msgspec.Struct):
    """The part of a manifest that every format version keeps."""

    format: str
    min_reader_version: int
    min_writer_version: int


class _Envelope(_Versions):
    checksum: str
    snapshot: msgspec.Raw


@dataclass(frozen=True)
class Snapshot:
    root: FileStore
    manifest: Manifest

    @property
    def number(self) -> int:
        return self.manifest.number

    def files(self, table: Table) -> list[DataFile]:
        """Return the table's live files: ordinary ones by revision, and then files of appended points, oldest first."""
        files = (file for file in self.manifest.live if file.table == table.name)
        return sorted(files, key=lambda file: (1, file.commit) if file.appended_to else (0, file.first_revision))

    def derivation(self, table: str) -> str | None:
        """Return the SQL that derives a table, if the snapshot's format is too old to store that table."""
        if derived := DERIVED_TABLES.get(table):
            # The migration that stores a derived table must also rewrite `files`, whose version marks it as done.
            versions = (file.version for file in self.manifest.live if file.table == "files")
            return derived.sql if min(versions, default=derived.stored_since) < derived.stored_since else None
        return None


def any_between(ordered: Sequence[int], low: int, high: int) -> bool:
    at = bisect_left(ordered, low)
    return at < len(ordered) and ordered[at] <= high


def checksum(content: bytes | memoryview) -> str:
    return xxhash.xxh3_64_hexdigest(content)


def encode(manifest: Manifest) -> bytes:
    body = msgspec.json.encode(manifest)
    envelope = _Envelope("runlake", format_version(), format_version(), checksum(body), msgspec.Raw(body))
    return msgspec.json.encode(envelope) + b"\n"


def read_manifest(root: FileStore, key: str, *, to_write: bool = False) -> Manifest:
    path = root.path(key)
    try:
        content = root.read(key)
        versions = msgspec.json.decode(content, type=_Versions)
        needed = max(versions.min_reader_version, versions.min_writer_version if to_write else 0)
        if needed > format_version():
            raise WarehouseError(
                f"{path} is in storage format {needed}, and this runlake knows format {format_version()}. "
                "Nothing was changed. Upgrade runlake."
            )
        envelope = msgspec.json.decode(content, type=_Envelope)
        if checksum(bytes(envelope.snapshot)) != envelope.checksum:
            raise DamageError(path, "is damaged: it does not match its checksum")
        manifest = msgspec.json.decode(envelope.snapshot, type=Manifest)
    except (FileNotFoundError, NotADirectoryError):
        raise DamageError(path, "is missing") from None
    except OSError as error:
        raise unreadable(path, error) from error
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise DamageError(path, f"is damaged: {error}") from None
    if to_write and (unknown := _unknown_names(manifest)):
        # Rewriting or merging such files would drop what this release does not know.
        raise WarehouseError(
            f"{path} was written by a newer runlake, which added {unknown[0]}. Nothing was changed, "
            "and queries still work. Upgrade runlake."
        )
    return manifest


def _unknown_names(manifest: Manifest) -> list[str]:
    declared = {(table.name, name) for table in STORED.values() for name in table.names}
    present = {(file.table, name) for file in manifest.live if not file.is_outdated for name in file.columns}
    return sorted(f"{table}.{name}" for table, name in present - declared)


def manifest_key(number: int) -> str:
    return f"{MANIFESTS}/{number}.json"


def manifest_numbers(root: FileStore) -> list[int]:
    """List the commit numbers of the manifests in the store, oldest first."""
    try:
        return sorted(int(match[1]) for name in root.entries(MANIFESTS) if (match := _NAME.fullmatch(name)))
    except OSError as error:
        raise unreadable(root.path(MANIFESTS), error) from error


def read_snapshot(warehouse: Warehouse, *, to_write: bool = False) -> Snapshot:
    """Read the newest commit's snapshot. With `to_write`, also refuse a warehouse that a newer release has written."""
    root = resolve(warehouse)
    if not (numbers := manifest_numbers(root)):
        raise _no_warehouse(root)
    key = manifest_key(numbers[-1])
    try:
        manifest = read_manifest(root, key, to_write=to_write)
    except DamageError:
        if not is_warehouse(root):
            raise _no_warehouse(root) from None
        if manifest_numbers(root) == numbers:
            raise
        # A writer has moved on since the listing, and may have removed this manifest as an old one.
        return read_snapshot(root, to_write=to_write)
    if manifest.number != numbers[-1]:
        raise DamageError(root.path(key), f"is damaged: it holds commit {manifest.number}")
    return Snapshot(root, manifest)


def is_warehouse(root: FileStore) -> bool:
    """Tell whether `root` holds a runlake warehouse, even a damaged one."""
    with suppress(OSError):
        names = root.entries()
        if SPARE_MANIFEST in names or {MANIFESTS, LOCK} <= names.keys():
            return True
        # Speech datasets have a `manifests` folder too, so its name alone proves nothing.
        numbered = [name for name in root.entries(MANIFESTS) if _NAME.fullmatch(name)][:3]
        return any(root.read(f"{MANIFESTS}/{name}", range(len(_OPENING))) == _OPENING for name in numbered)
    return False


def _no_warehouse(root: FileStore) -> WarehouseError:
    try:
        names = root.entries()
    except OSError as error:
        return unreadable(str(root), error)
    if SPARE_MANIFEST in names:
        return DamageError(root.path(MANIFESTS), "has lost its manifests")
    advice = "Create one with `runlake ingest PATH`, or name another with -w or RUNLAKE_WAREHOUSE."
    if names or os.path.exists(str(root)):
        return WarehouseError(f"{root} is not a runlake warehouse. {advice}")
    return WarehouseError(f"There is no warehouse at {root}. {advice}")
