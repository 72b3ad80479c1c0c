"""Builds folder entries for an object store or an archive, which lists only files and implies their folders."""

from collections import defaultdict
from typing import NamedTuple

from runlake.pipelines.model.layout import basename, parent


class VirtualEntry(NamedTuple):
    """A stand-in for `os.DirEntry`."""

    name: str
    path: str
    type: str

    def is_dir(self) -> bool:
        return self.type == "directory"

    def is_file(self) -> bool:
        return self.type == "file"

    def is_symlink(self) -> bool:
        return False


def add_entry(by_folder: defaultdict[str, set[VirtualEntry]], top: str, path: str, kind: str) -> None:
    """Add `path` to its folder's entries in `by_folder`, and likewise each folder between it and `top`.

    `kind` is the type of the entry for `path`, such as "file".
    """
    while path != top and (entry := VirtualEntry(basename(path), path, kind)) not in by_folder[parent(path)]:
        by_folder[parent(path)].add(entry)
        path, kind = parent(path), "directory"
