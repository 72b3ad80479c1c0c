"""Copies one snapshot of the published tables to a `.duckdb` file, Parquet, Delta Lake or PostgreSQL.

A warehouse and a destination go in, and an `Exported` summary comes out. Read `export` below first, and then
`source.py`, which streams the rows. Each kind of destination has a module: `database`, `folder`, `bucket`, `delta` and
`postgres`.
"""

import os
from collections.abc import Callable

from runlake.errors import ExportError, raise_if_from_bucket
from runlake.warehouse.export.destination import bucket_format, local_format, local_path
from runlake.warehouse.export.job import Exported, Job
from runlake.warehouse.storage import location
from runlake.warehouse.storage.folder import Folder
from runlake.warehouse.storage.manifest import read_snapshot
from runlake.warehouse.storage.store import FileStore

__all__ = ["Exported", "export"]


def export(
    warehouse: str | os.PathLike[str] | None,
    destination: str,
    *,
    replace: bool = False,
    notify: Callable[[str], None] = lambda message: None,
) -> Exported:
    """Bring `destination` up to the warehouse's newest snapshot.

    `replace` rewrites everything, even another warehouse's export. `notify` gets messages on waits and broken views.
    """
    import duckdb

    job = Job(location.resolve(warehouse), replace, notify)
    try:
        return _export(job, destination)
    except duckdb.Error as error:
        raise_if_from_bucket(error)
        reason = str(error).partition("\n")[0].rstrip(".!")
        raise ExportError(
            f"The export of {job.root} failed, and its destination is unchanged: {reason}. "
            "If that names a file of the warehouse, run `runlake verify`."
        ) from error


def _export(job: Job, destination: str) -> Exported:
    if destination.startswith(("postgresql://", "postgres://")):
        from runlake.common.postgres_url import parse_url
        from runlake.warehouse.export.postgres import export_postgres

        url = parse_url(destination)
        read_snapshot(job.root)
        return export_postgres(job, url)

    if location.is_bucket(destination):
        bucket = location.bucket_at(destination)
        if bucket_format(destination, bucket, job.root) == "delta":
            return _export_delta(job, bucket)
        from runlake.warehouse.export.bucket import export_bucket

        return export_bucket(job, bucket)

    from runlake.warehouse.export import database, folder, local

    path = local_path(destination, job.root)
    format = local_format(destination, path)
    read_snapshot(job.root)  # A mistyped warehouse is refused before anything is created.
    if format == "delta":
        return _export_delta(job, Folder(path))
    with local.drafting(path, job) as draft:
        if format == "duckdb":
            return database.export_database(job, path, draft)
        return folder.export_folder(job, path, draft)


def _export_delta(job: Job, store: FileStore) -> Exported:
    from runlake.warehouse.export.delta import export_delta

    return export_delta(job, store)
