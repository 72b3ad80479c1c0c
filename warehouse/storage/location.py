"""Where a warehouse is, and where things are in it."""

import importlib.util
import os
import re
from pathlib import Path
from typing import TYPE_CHECKING

from runlake.common.urls import as_path, has_login, without_secrets
from runlake.errors import UsageError
from runlake.warehouse.storage.folder import Folder
from runlake.warehouse.storage.store import FileStore

if TYPE_CHECKING:
    from runlake.warehouse.storage.bucket import Bucket

MANIFESTS = "manifests"
SPARE = ".bak"
SPARE_MANIFEST = "manifest.bak"
DATA = "data"
CATALOG = "runlake.duckdb"
CATALOG_BUILD_INFO = ".catalog.json"
LOCK = "runlake.lock"
LOCK_HOLDER = ".holder"
SETTINGS = "runlake.toml"
USER_VIEWS = "views"
USER_CHECKS = "checks"
# Spark, Hive and pyarrow ignore names that start with an underscore.
EXPORT_MARKER = "_runlake.json"
ALERTS = "alerts.json"
ALERTS_LOCK = "alerts.lock"
ALERTS_LEASE = "alerts.lease"
STATUS = "status"
HOLDS = "holds"
SET_ASIDE = "set-aside"

# `Path` turns `s3://bucket` into `s3:/bucket`. One letter is a drive of Windows.
_URL = r"(?i)[a-z][\w+.:-]+:/"

Warehouse = FileStore | str | os.PathLike[str] | None


def resolve(warehouse: Warehouse = None) -> FileStore:
    """Return the store for `warehouse`, which defaults to `RUNLAKE_WAREHOUSE` and then `lake`.

    Read and write nothing.
    """
    if isinstance(warehouse, FileStore):
        return warehouse
    given = as_path(os.fspath(warehouse or os.environ.get("RUNLAKE_WAREHOUSE") or "lake"))
    if is_bucket(given):
        return bucket_at(given)
    if re.match(_URL, given):
        advice = "Give a folder, or s3://BUCKET/PREFIX." + ("" if "://" in given else " A URL is text, and not a Path.")
        raise UsageError(f"A warehouse cannot be at {_shown(given)}. {advice}")
    return Folder(Path(os.path.realpath(os.path.expanduser(given))))


def is_bucket(given: str) -> bool:
    return given.lower().startswith(("s3://", "s3a://"))


def bucket_at(url: str) -> "Bucket":
    name, *folders = url.partition("://")[2].rstrip("/").split("/")
    if has_login(url) or "?" in url:
        raise UsageError(f"{_shown(url)}: give it without a login or a query. Put the keys in the environment.")
    # Clients and copies to a folder would each read these in their own way.
    if not re.fullmatch(r"[\w.-]+", name, re.ASCII) or {"", ".", ".."} & set(folders) or re.search(r"[\[*\\]", url):
        raise UsageError(f"{url} is not of the form s3://BUCKET/PREFIX, without `//`, `..`, `*`, `[` or a backslash.")
    if importlib.util.find_spec("botocore") is None:
        raise UsageError(f"{url}: support for s3:// is not installed. Install it with: pip install 'runlake[s3]'")
    from runlake.warehouse.storage.bucket import Bucket

    return Bucket(name, "".join(f"{folder}/" for folder in folders))


def _shown(url: str) -> str:
    return without_secrets(re.sub(":/(?!/)", "://", url, count=1))
