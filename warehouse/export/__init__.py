"""Copy one snapshot of the published tables to a `.duckdb` file, Parquet in a folder or a bucket, or PostgreSQL."""

import os
import re
from collections.abc import Callable
from pathlib import Path

from runlake.errors import ExportError, UsageError, raise_if_from_bucket
from runlake.warehouse.export.job import Exported, Job
from runlake.warehouse.storage import location
from runlake.warehouse.storage.manifest import read_snapshot
from runlake.warehouse.storage.store import Store

__all__ = ["Exported", "export"]

_CHOICES = (
    "Give a file that ends in .duckdb, a folder or s3://BUCKET/PREFIX for Parquet, or postgresql://USER@HOST/DATABASE."
)
# Taken for a path, a mistyped URL or connection string would become a folder with a password in its name.
_ADDRESS = re.compile(r"^\W*(?:[a-z][\w+:-]+:/|postgres(?:ql)?\b[^/]*:)|://|:[^/\\]*@|\b(?:password|dbname)\s*=", re.I)
_RESERVED = (location.DATA, location.MANIFESTS, location.CATALOG, location.USER_VIEWS)
_OTHER_FORMATS = {".csv", ".tsv", ".json", ".jsonl", ".xlsx", ".db", ".sqlite", ".sqlite3", ".sql", ".zip"}


def export(
    warehouse: str | os.PathLike[str] | None,
    destination: str,
    *,
    replace: bool = False,
    notify: Callable[[str], None] = lambda message: None,
) -> Exported:
    """Bring `destination` up to the warehouse's newest snapshot, atomically.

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
            f"The export of {job.root} failed, and its destination is as it was: {reason}. "
            "If that names a file of the warehouse, run `runlake verify`."
        ) from error


def _export(job: Job, destination: str) -> Exported:
    if destination.startswith(("postgresql://", "postgres://")):
        from runlake.postgres_url import parse_url
        from runlake.warehouse.export.postgres import export_postgres

        url = parse_url(destination)
        read_snapshot(job.root)
        return export_postgres(job, url)

    if location.is_bucket(destination):
        bucket = location.bucket_at(destination)
        from runlake.warehouse.export.bucket import export_bucket

        if Path(destination).suffix.lower() in (*_OTHER_FORMATS, ".duckdb"):
            raise UsageError(
                f"Cannot export to {bucket}. A bucket takes Parquet: give a prefix such as s3://BUCKET/bi."
            )
        if any(bucket.path("").startswith(job.root.path(f"{name}/")) for name in _RESERVED):
            raise UsageError(f"An export to {bucket} would lie among the warehouse's own files. Export elsewhere.")
        return export_bucket(job, bucket)

    from runlake.warehouse.export import database, folder, local

    path = _local_path(destination, job.root)
    read_snapshot(job.root)  # A mistyped warehouse is refused before anything is created.
    with local.drafting(path, job) as draft:
        if destination.lower().endswith(".duckdb"):
            return database.export_database(job, path, draft)
        return folder.export_folder(job, path, draft)


def _local_path(destination: str, root: Store) -> Path:
    if not destination.strip() or "\0" in destination or _ADDRESS.search(destination):
        raise UsageError(f"That is not a destination that runlake can export to. {_CHOICES}")
    if Path(destination).suffix.lower() in _OTHER_FORMATS:
        raise UsageError(f"Cannot export to {destination}. {_CHOICES} For one table, use `runlake sql -o FILE`.")
    path = Path(os.path.realpath(os.path.expanduser(destination)))
    if Path(str(root)).is_relative_to(path) or any(path.is_relative_to(root.path(name)) for name in _RESERVED):
        raise UsageError(f"An export to {path} would overwrite the warehouse's own files. Export elsewhere.")
    return path
