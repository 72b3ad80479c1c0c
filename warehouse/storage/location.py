"""Where a warehouse is, and where things are in it."""

import os
import re
from pathlib import Path

from runlake.errors import UsageError
from runlake.urls import as_path, without_secrets
from runlake.warehouse.storage.folder import Folder
from runlake.warehouse.storage.store import Store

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
ALERTS = "alerts.json"
ALERTS_LOCK = "alerts.lock"
SET_ASIDE = "set-aside"

# `Path` turns `s3://bucket` into `s3:/bucket`. One letter is a drive of Windows.
_URL = r"(?i)[a-z][\w+.:-]+:/"

Warehouse = Store | str | os.PathLike[str] | None


def resolve(warehouse: Warehouse = None) -> Store:
    """The files of `warehouse`, or else of `RUNLAKE_WAREHOUSE`, or else of `lake`. Nothing is read or written yet."""
    if isinstance(warehouse, Store):
        return warehouse
    given = as_path(os.fspath(warehouse or os.environ.get("RUNLAKE_WAREHOUSE") or "lake"))
    if re.match(_URL, given):
        raise UsageError(f"A warehouse cannot be at {without_secrets(given)}. Give a folder.")
    return Folder(Path(os.path.realpath(os.path.expanduser(given))))
