"""Export to a folder: `TABLE/TABLE.parquet`, for tools that read one file and for those that read a folder."""

import os
from contextlib import ExitStack
from pathlib import Path

import msgspec
import pyarrow.parquet as pq

from runlake.errors import ExportError
from runlake.schemas.published import PUBLISHED
from runlake.schemas.table import Table
from runlake.warehouse.export import local
from runlake.warehouse.export.job import Exported, Fingerprint, Job, fingerprint_of
from runlake.warehouse.export.parquet_files import open_writer
from runlake.warehouse.export.source import SnapshotReader
from runlake.warehouse.storage import disk
from runlake.warehouse.storage.location import EXPORT_MARKER
from runlake.warehouse.storage.provisional import read_held_snapshot


class _FolderMarker(msgspec.Struct):
    fingerprint: Fingerprint = msgspec.field(name="stamp")
    sizes: dict[str, int]


def export_folder(job: Job, path: Path, draft: Path) -> Exported:
    snapshot = read_held_snapshot(job.root)
    fingerprint, previous = fingerprint_of(snapshot), _previous_export(path)
    if previous and job.is_current(str(path), previous.fingerprint, fingerprint) and previous.sizes == _sizes(path):
        return Exported(str(path), changed=False)
    draft.mkdir()
    local.copy_permissions(path, draft)
    with SnapshotReader(snapshot) as source:
        runs, points = source.totals()
        write_tables(source, draft)
    disk.write_new(draft / EXPORT_MARKER, msgspec.json.encode(_FolderMarker(fingerprint, _sizes(draft))))
    disk.sync_folder(draft)
    # Checked again, since someone may have saved a file there while the tables were written.
    _previous_export(path)
    disk.move_into_place(draft, path)
    disk.sync_folder(path.parent)
    return Exported(str(path), True, runs, points)


def _previous_export(path: Path) -> _FolderMarker | None:
    """Return the marker of the export at `path`, or None if nothing is there. Raise if it holds other files."""
    if not path.exists() or (path.is_dir() and not set(os.listdir(path)) - local.OS_FILES):
        return None
    try:
        marker = msgspec.json.decode((path / EXPORT_MARKER).read_bytes(), type=_FolderMarker)
    except (FileNotFoundError, NotADirectoryError, ValueError, msgspec.DecodeError):
        raise ExportError(
            f"{path} exists and is not an earlier export, so it was left as it is. Name a new or empty folder."
        ) from None
    if unexpected := sorted(_sizes(path).keys() - marker.sizes.keys()):
        raise ExportError(
            f"{path / unexpected[0]} is not part of the export, and a new one would delete it. Move it out of {path}."
        )
    return marker


def _sizes(folder: Path) -> dict[str, int]:
    files = (path for path in folder.rglob("*") if path.is_symlink() or not path.is_dir())
    sizes = {
        path.relative_to(folder).as_posix(): path.lstat().st_size for path in files if path.name not in local.OS_FILES
    }
    return {name: size for name, size in sizes.items() if name != EXPORT_MARKER}


def write_tables(source: SnapshotReader, folder: Path) -> None:
    with ExitStack() as stack:
        writers = {table.name: _open_writer(stack, table, folder / table.name) for table in PUBLISHED.values()}
        for table, rows in source.all_rows():
            writer = writers[table.name]
            for chunk in rows:
                writer.write_batch(chunk.cast(writer.schema))


def _open_writer(stack: ExitStack, table: Table, folder: Path) -> pq.ParquetWriter:
    folder.mkdir()
    stack.callback(disk.sync_folder, folder)
    file = stack.enter_context((folder / f"{table.name}.parquet").open("xb"))
    stack.callback(os.fsync, file.fileno())
    stack.callback(file.flush)
    writer = open_writer(table, file)
    stack.callback(writer.close)
    return writer
