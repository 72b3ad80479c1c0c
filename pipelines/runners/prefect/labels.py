"""The labels of a task run in Prefect's UI: the subject that follows the stage's name, and the asset that it writes.

Each public function takes the arguments of a stage.
"""

import os
import re
from collections.abc import Iterable
from typing import Any

from prefect.assets import Asset, AssetProperties

from runlake.common.escapes import one_line
from runlake.common.redaction import redact_name
from runlake.common.urls import without_secrets
from runlake.pipelines.discover.batches import Batch, RunFolder
from runlake.pipelines.discover.listing import Listing
from runlake.pipelines.discover.walk import stored_path
from runlake.pipelines.load.state import LoadState
from runlake.pipelines.model.layout import basename
from runlake.pipelines.model.report import Report

_NAMES_SHOWN = 2
_NAME_CHARACTERS = 60
_KEY_CHARACTERS = 500


def of_paths(paths: Iterable[str], *_: object) -> str:
    return _summarise_names(basename(stored_path(path)) for path in paths)


def of_listing(listing: Listing, *_: object) -> str:
    return f"{len(listing.files):,} file{'s' * (len(listing.files) != 1)}"


def of_batch(data: Any) -> str:
    """Name the run folders of `data`, which is a `Batch` or a stage's result for one, for a task run's title."""
    return _summarise_names(map(_folder_name, (data if isinstance(data, Batch) else data.batch).folders))


def of_warehouse(state: LoadState) -> str:
    return _summarise_names([basename(str(state.snapshot.root))])


def of_destination(_report: Report, destination: str, *_: object) -> str:
    return _summarise_names([basename(_address(destination))])


def warehouse_asset(state: LoadState) -> tuple[Asset, list[Asset]]:
    """Return the asset that a commit writes, which is the warehouse, and the assets of the loaded paths."""
    return _asset(str(state.snapshot.root)), [_asset(path) for path in state.paths]


def export_asset(report: Report, destination: str, *_: object) -> tuple[Asset, list[Asset]]:
    return _asset(destination), [_asset(report.warehouse)]


def _folder_name(folder: RunFolder) -> str:
    if folder.is_only_checked:
        return folder.segments[0].run
    return folder.scope.below_root(folder.path or folder.scope.root)


def _summarise_names(names: Iterable[str]) -> str:
    """Join the first few distinct names, and count the rest: `a, b and 3 more`."""
    distinct = list(dict.fromkeys(names))
    more = f" and {len(distinct) - _NAMES_SHOWN:,} more" if distinct[_NAMES_SHOWN:] else ""
    return ", ".join(map(_shortened, distinct[:_NAMES_SHOWN])) + more


def _shortened(name: str) -> str:
    """Keep the end of a long path, which is where the runs of a sweep differ."""
    return "…" * (len(name) > _NAME_CHARACTERS) + one_line(name[-_NAME_CHARACTERS:])


def _address(given: str) -> str:
    """Return a path or a URL as a URL without secrets."""
    if re.match(r"[a-z][a-z0-9+.-]*://", given):
        return redact_name(without_secrets(given)).rstrip("/")
    # A mistyped URL or a connection string can have a password anywhere. The export will refuse it.
    if re.search(r":/|:[^/\\]*@|\b(?:password|dbname)\s*=", given, re.IGNORECASE):
        return "invalid://destination"
    return f"file://{redact_name(os.path.abspath(os.path.expanduser(given)))}"


def _asset(given: str) -> Asset:
    address = _address(given)
    # Prefect refuses most punctuation in a key, and also the `%` of the usual escapes.
    key = re.sub(r"[^A-Za-z0-9_./:+@=,-]", lambda match: f"~{ord(match[0]):x}", address)
    return Asset(key=key[:_KEY_CHARACTERS], properties=AssetProperties(name=_summarise_names([basename(address)])))
