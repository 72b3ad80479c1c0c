"""Finds the folders from which `path_pattern` is matched, so that the order of loading does not matter."""

from collections.abc import Iterable

import msgspec

from runlake.pipelines.model.layout import parent
from runlake.pipelines.settings import RootedSettings, Settings
from runlake.schemas.stored import INGESTS
from runlake.warehouse.storage import parquet
from runlake.warehouse.storage.manifest import Snapshot


def with_outer_roots(settings: Settings, snapshot: Snapshot, paths: Iterable[str] = ()) -> Settings:
    """Return the settings with `outer_roots`: the outermost ingested folders that contain another ingested path.

    The ingested paths are those of earlier loads in `snapshot`, and this load's `paths`.
    """
    earlier = parquet.read(snapshot, INGESTS)["paths"].unique().to_pylist()
    roots = {*paths, *(path for given in earlier for path in given.split("\n"))}
    outer = set()
    for root in roots:
        outermost = None
        while root := parent(root):
            outermost = root if root in roots else outermost
        outer.add(outermost)
    return RootedSettings(**msgspec.structs.asdict(settings), outer_roots=tuple(sorted(filter(None, outer))))
