"""The folders of a store or an archive, which lists only files and leaves the folders above them implied."""

from collections import defaultdict
from typing import NamedTuple

from runlake.pipelines.model.layout import last, parent


class Entry(NamedTuple):
    name: str
    path: str
    type: str

    def is_dir(self) -> bool:
        return self.type == "directory"

    def is_file(self) -> bool:
        return self.type == "file"

    def is_symlink(self) -> bool:
        return False


def add_entry(by_folder: defaultdict[str, set[Entry]], top: str, path: str, kind: str) -> None:
    """Add `path` to its folder, and each folder below `top` to the one above it."""
    while path != top and (entry := Entry(last(path), path, kind)) not in by_folder[parent(path)]:
        by_folder[parent(path)].add(entry)
        path, kind = parent(path), "directory"
