"""Tell from a destination's name what is to be written there, and refuse a name that is not understood."""

import os
import re
from pathlib import Path, PurePath
from typing import Literal

from runlake.errors import UsageError
from runlake.warehouse.storage import location
from runlake.warehouse.storage.store import FileStore

ExportFormat = Literal["duckdb", "delta", "parquet"]

_CHOICES = (
    "Give a file that ends in .duckdb, a folder or s3://BUCKET/PREFIX for Parquet, "
    "either of those ending in .delta for Delta Lake, or postgresql://USER@HOST/DATABASE."
)
# Taken for a path, a mistyped URL or connection string would become a folder with a password in its name.
_ADDRESS = re.compile(r"^\W*(?:[a-z][\w+:-]+:/|postgres(?:ql)?\b[^/]*:)|://|:[^/\\]*@|\b(?:password|dbname)\s*=", re.I)
# As in `ducklake:catalog` or `md:db`. One letter is a drive of Windows.
_SCHEME = re.compile(r"[a-z][a-z+_-]*[a-z0-9]:", re.I)
# A date or a version, as in `bi.2025` or `bi.v2`, names no format.
_EXTENSION = re.compile(r"\.(?!v\d+$)[a-z][a-z0-9]*")
_FORMATS: dict[str, ExportFormat] = {".duckdb": "duckdb", ".delta": "delta", ".parquet": "parquet"}
_RESERVED = (location.DATA, location.MANIFESTS, location.CATALOG, location.USER_VIEWS)


def local_path(destination: str, root: FileStore) -> Path:
    if not destination.strip() or "\0" in destination or _ADDRESS.search(destination) or _SCHEME.match(destination):
        raise UsageError(f"That is not a destination that runlake can export to. {_CHOICES}")
    path = Path(os.path.realpath(os.path.expanduser(destination)))
    if Path(str(root)).is_relative_to(path) or any(path.is_relative_to(root.path(name)) for name in _RESERVED):
        raise UsageError(f"An export to {path} would overwrite the warehouse's own files. Export elsewhere.")
    return path


def local_format(destination: str, path: Path) -> ExportFormat:
    if named := _named_format(destination):
        return named
    if not os.path.isdir(path):
        raise _unknown_extension(destination)
    return "parquet"


def bucket_format(destination: str, bucket: FileStore, root: FileStore) -> ExportFormat:
    if any(bucket.path("").startswith(root.path(f"{name}/")) for name in _RESERVED):
        raise UsageError(f"An export to {bucket} would lie among the warehouse's own files. Export elsewhere.")
    named = _named_format(destination)
    if named == "duckdb":
        raise UsageError(
            f"Cannot export to {bucket}. A bucket takes Parquet or Delta Lake: "
            "give a prefix such as s3://BUCKET/bi or s3://BUCKET/bi.delta."
        )
    is_whole_bucket = "/" not in str(bucket).removeprefix("s3://")
    if not named and not is_whole_bucket and location.EXPORT_MARKER not in bucket.entries():
        raise _unknown_extension(destination)
    return named or "parquet"


def _named_format(destination: str) -> ExportFormat | None:
    """Return the format that the destination's name implies, or None if it has an unsupported extension."""
    extension, is_folder = PurePath(destination).suffix.lower(), destination.endswith(("/", os.sep))
    if extension == ".delta":
        return "delta"
    return "parquet" if is_folder or not _EXTENSION.fullmatch(extension) else _FORMATS.get(extension)


def _unknown_extension(destination: str) -> UsageError:
    return UsageError(
        f"Cannot export to {destination}: runlake writes no {PurePath(destination).suffix} export. {_CHOICES} "
        "For a Parquet folder of that name, end it with a slash. For one table, use `runlake sql -o FILE`."
    )
