"""Opens a warehouse for writing, with its settings applied."""

import os
from collections.abc import Callable, Iterable
from typing import TypeVar

from msgspec.structs import replace

from runlake.pipelines.load.state import LoadState
from runlake.pipelines.settings import Settings, read_settings
from runlake.warehouse.storage.location import Warehouse, resolve
from runlake.warehouse.storage.manifest import read_snapshot
from runlake.warehouse.storage.store import FileStore
from runlake.warehouse.writer import Writer

T = TypeVar("T")


def change_warehouse(
    warehouse: str | os.PathLike[str] | None, change: Callable[[LoadState], T], notify: Callable[[str], None]
) -> T:
    root = resolve(warehouse)
    read_snapshot(root)  # A mistyped warehouse is refused, not created.
    settings = read_settings(root)
    return open_writer(root, settings, notify).run(lambda writer: change(LoadState(writer, rooted(settings, writer))))


def end_provisional_commits(warehouse: Warehouse, notify: Callable[[str], None], timeout_s: float) -> None:
    """Make an ordinary commit if the newest one is provisional, which brings the catalog up to date."""
    root = resolve(warehouse)
    if read_snapshot(root).manifest.provisional:
        open_writer(root, replace(read_settings(root), lock_timeout_s=timeout_s), notify).run(lambda writer: None)


def open_writer(
    root: FileStore, settings: Settings, notify: Callable[[str], None], is_provisional: bool = False
) -> Writer:
    timeout_s, grace_s = settings.lock_timeout_s, settings.grace_hours * 3600
    return Writer(root, timeout_s=timeout_s, grace_s=grace_s, notify=notify, is_provisional=is_provisional)


def rooted(settings: Settings, writer: Writer, paths: Iterable[str] = ()) -> Settings:
    """Return the settings with the outer roots that `path_pattern` needs, or unchanged if there is no pattern.

    An outer root is an ingested folder that contains another ingested path. `paths` are those of this load.
    """
    if not settings.path_pattern:
        return settings
    from runlake.pipelines.load.roots import with_outer_roots

    return with_outer_roots(settings, writer.snapshot, paths)
