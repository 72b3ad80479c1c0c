"""Find the candidate files under the given folders and URLs, without opening any but an archive that is named."""

import os
import re
import stat
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from operator import attrgetter
from pathlib import Path
from typing import Protocol, TypeVar

from runlake.common.redaction import redact_name
from runlake.common.urls import as_path, without_secrets
from runlake.errors import TransientError, UsageError
from runlake.pipelines.discover.listing import Listing, is_skipped_name
from runlake.pipelines.discover.overlap import overlapped
from runlake.pipelines.discover.sources import as_named_on_disk, list_local, open_listed, prefetching, printable
from runlake.pipelines.model import layout
from runlake.pipelines.model.formats import Registry
from runlake.pipelines.model.layout import HYDRA, WEIGHTS, checkpoint_folder, is_within, parent
from runlake.pipelines.model.listing import Listed, Scope, is_postgres, is_url
from runlake.warehouse.storage import location
from runlake.warehouse.storage.folder import Folder
from runlake.warehouse.storage.manifest import is_warehouse

T = TypeVar("T")
R = TypeVar("R")
_FAILURES = OSError, TransientError
_ENVIRONMENT_MARKS = {"pyvenv.cfg", "conda-meta"}
_WAREHOUSE_MARKS = {location.SPARE_MANIFEST, location.LOCK, location.CATALOG}
_name = attrgetter("name")


class DirEntry(Protocol):
    """The part of `os.DirEntry` that the walk uses."""

    @property
    def name(self) -> str: ...
    @property
    def path(self) -> str: ...
    def is_dir(self) -> bool: ...
    def is_file(self) -> bool: ...
    def is_symlink(self) -> bool: ...


class Tree(Protocol):
    """Folders and files, on disk or behind a URL."""

    def entries(self, folder: str) -> Sequence[DirEntry]: ...
    def describe(self, path: str) -> Listed: ...


class _Disk:
    def entries(self, folder: str) -> Sequence[DirEntry]:
        with os.scandir(folder) as scan:
            return list(scan)

    def describe(self, path: str) -> Listed:
        return list_local(path)


_DISK = _Disk()


def require_paths(paths: Sequence[str]) -> None:
    if not paths:
        raise UsageError("No path was given. Name a folder, a file or a URL that holds training logs.")
    for path in map(as_path, paths):
        try:
            if not is_url(path):
                os.stat(path)
        except (FileNotFoundError, NotADirectoryError):
            raise UsageError(f"{printable(path)}: no such file or folder. Check the path and its mount.") from None
        except OSError:
            continue  # It may well exist: listing it reports the cause.


def stored_path(path: str) -> str:
    """Return a path that was given to a load as the tables store it: absolute, resolved, and without secrets."""
    if is_url(path := as_path(path)):
        from runlake.pipelines.discover.remote import root_of

        with suppress(UsageError):
            return redact_name(root_of(path))
        return redact_name(without_secrets(path))
    return printable(_resolved(path))


def _resolved(path: str) -> str:
    """Return the absolute path with symbolic links resolved, except that a link to a file keeps its own name."""
    if not os.path.isfile(path):
        return as_named_on_disk(os.path.realpath(path))
    folder = os.path.realpath(os.path.dirname(os.path.abspath(path)))
    return as_named_on_disk(os.path.join(folder, os.path.basename(path)))


def discover(paths: Sequence[str], formats: Registry, excludes: Sequence[str] = ()) -> Listing:
    walk = _Walk(Listing(formats, tuple(excludes)))
    for path in map(as_path, paths):
        (walk.add_database if is_postgres(path) else walk.add_url if is_url(path) else walk.add_local)(path)
    walk.follow_links()
    if walk.unopened:
        from runlake.pipelines.discover.checkpoints import note_checkpoints

        note_checkpoints(walk.listing, walk.unopened)
    return walk.listing


def _may_be_checkpoint_file(path: str) -> bool:
    """Tell by its path whether a file may belong to a checkpoint. This avoids a `stat` on each file of a dataset."""
    if checkpoint_folder(parent(path)):
        return True
    if not path.endswith(WEIGHTS):
        return False
    from runlake.pipelines.model.saved import checkpoint_of

    return checkpoint_of(path) is not None


def _target(link: str) -> tuple[str, int]:
    """Return the real path that a link leads to, and its mode, which is 0 if nothing is there."""
    target = as_named_on_disk(os.path.realpath(link))
    try:
        return target, os.stat(target).st_mode
    except OSError:
        return target, 0


def _attempts(tree: Tree, call: Callable[[T], R], items: Iterable[T]) -> Iterator[tuple[T, R | Exception]]:
    """Yield each item with the call's result or failure. Calls to a disk are overlapped if it is slow."""

    def attempt(item: T) -> tuple[T, R | Exception]:
        try:
            return item, call(item)
        except _FAILURES as error:
            return item, error

    return overlapped(attempt, items) if tree is _DISK else map(attempt, items)


class _Walk:
    def __init__(self, listing: Listing) -> None:
        self.listing = listing
        self.unopened: list[Listed] = []
        """The files that may be, or be part of, checkpoints."""
        self._seen: set[str] = set()
        self._in_orbax: set[str] = set()
        """The folders of Orbax's checkpoints, and those below them."""
        self._links: list[tuple[str, Scope]] = []
        self._waiting: list[tuple[str, Collection[str] | None]] = []
        """The files that are yet to be described, each with its journals, or with None if it is never opened."""

    def add_local(self, path: str) -> None:
        if os.path.isfile(path):
            self._add_named(_DISK, _resolved(path))
        else:
            folder = _resolved(path)
            self._add_tree(_DISK, folder, Scope.of_root(printable(folder).rstrip("/")))

    def add_url(self, url: str) -> None:
        from runlake.pipelines.discover.remote import RemoteTree

        tree = RemoteTree(url)
        try:
            kind = tree.open()
            if kind == "file":
                self._add_named(tree, tree.root)
                return
            self.listing.absent += [redact_name(tree.root)] * (kind == "absent")
            self._add_tree(tree, tree.root, Scope.of_root(redact_name(tree.root)))
        except _FAILURES as error:
            self._note_failure(tree.root, error)

    def add_database(self, url: str) -> None:
        from runlake.pipelines.discover.mlflow_server import describe, path_of

        path = path_of(url)
        try:
            self.listing.files[path] = describe(url)
            self.listing.named[path] = Scope.of_root(parent(path))
        except _FAILURES as error:
            self._note_failure(path, error)

    def follow_links(self) -> None:
        """Follow the symbolic links that the walk found.

        Call this last, so that a file keeps its direct path if it has one.
        """
        while self._links:
            links, self._links = self._links, []
            targets = list(overlapped(_target, [link for link, _ in links]))
            for (link, scope), (target, mode) in zip(links, targets, strict=True):
                self._follow(link, scope, target, mode)
            self._describe_waiting(_DISK)

    def _follow(self, link: str, scope: Scope, target: str, mode: int) -> None:
        # Caches and data versioning put links in the place of a checkpoint's files.
        if checkpoint_folder(parent(printable(link))) and link.endswith(WEIGHTS) and stat.S_ISREG(mode):
            self._waiting.append((link, None))
        if target in self._seen or printable(target) in self.listing.files:
            return
        # A link to a folder above the root would take in all that lies beside the root.
        if stat.S_ISDIR(mode) and not is_within(scope.root, printable(target)):
            reached_as = scope.reached_as + printable(link)[len(scope.folder) :]
            self._add_tree(_DISK, target, Scope(printable(target), scope.root, reached_as))
        elif stat.S_ISREG(mode) and self.listing.formats.is_candidate(printable(link)):
            self._seen.add(target)
            self._waiting.append((link, self.listing.formats.journals))

    def _add_archive(self, tree: Tree, path: str) -> None:
        from runlake.pipelines.discover.archives import ArchiveTree

        try:
            archive = tree.describe(path)
            with prefetching([archive]), open_listed(archive) as stream:
                members = ArchiveTree(path, archive, stream, printable)
        except _FAILURES as error:
            self._note_failure(path, error)
        else:
            self._add_tree(members, path, Scope.of_root(archive.path))

    def _add_named(self, tree: Tree, path: str) -> None:
        if layout.is_archive(path):
            self._add_archive(tree, path)
            return
        self._waiting.append((path, self.listing.formats.journals))
        self._describe_waiting(tree)
        self.listing.named[printable(path)] = Scope.of_root(parent(printable(path)))

    def _add_tree(self, tree: Tree, top: str, scope: Scope) -> None:
        self.listing.scopes.setdefault(scope.folder, scope)
        # Level by level, so that there are many calls to overlap.
        level = [top]
        while folders := [folder for folder in level if folder not in self._seen]:
            self._seen.update(folders)
            level = []
            for folder, entries in _attempts(tree, tree.entries, folders):
                try:
                    if isinstance(entries, Exception):
                        raise entries
                    level += self._add_folder(tree, folder, sorted(entries, key=_name), scope, is_top=folder == top)
                except _FAILURES as error:
                    self._note_failure(folder, error)
            self._describe_waiting(tree)

    def _add_folder(self, tree: Tree, folder: str, entries: list[DirEntry], scope: Scope, is_top: bool) -> list[str]:
        """Add the folder's files, and return its subfolders.

        Add nothing for a warehouse, an export or a Python environment. `is_top` marks the folder that the walk began
        in, which is listed even if it is an environment.
        """
        names, formats = set(map(_name, entries)), self.listing.formats
        if location.MANIFESTS in names and (names & _WAREHOUSE_MARKS or is_warehouse(Folder(Path(folder)))):
            return []
        if location.EXPORT_MARKER in names:
            return []
        if not is_top and names & _ENVIRONMENT_MARKS:
            return []
        if tree is _DISK:
            self.listing.folders.append(folder)
        if folder.endswith(HYDRA):
            # `overrides.yaml` only repeats a part of `hydra.yaml`.
            entries = [entry for entry in entries if entry.name in ("config.yaml", "hydra.yaml")]
        if in_orbax := layout.ORBAX_MARK in names or folder in self._in_orbax:
            self._in_orbax.update(entry.path for entry in entries if entry.is_dir())
        folders = []
        for entry in entries:
            path = printable(entry.path)
            is_index = entry.name == layout.SHARDS_INDEX and checkpoint_folder(parent(path)) and not entry.is_dir()
            if (is_skipped_name(entry.name) and not is_index) or self.listing.is_excluded(path, scope):
                continue
            # Orbax's files mostly have no extension, as some logs have none.
            is_orbax = in_orbax and entry.is_file() and ("." not in entry.name or entry.name == layout.ORBAX_COMMIT)
            if is_index or is_orbax:
                self._waiting.append((entry.path, None))
            elif entry.is_symlink():
                self._links.append((entry.path, scope))
            elif entry.is_dir():
                folders.append(entry.path)
            elif entry.is_file() and formats.is_candidate(path):
                self._waiting.append((entry.path, [each for each in formats.journals if entry.name + each in names]))
            elif entry.is_file() and (in_orbax or _may_be_checkpoint_file(path)):
                self._waiting.append((entry.path, None))
        return folders

    def _describe_waiting(self, tree: Tree) -> None:
        def describe(file: tuple[str, Collection[str] | None]) -> Listed:
            listed = tree.describe(file[0])
            for suffix in file[1] or ():
                with suppress(OSError):
                    listed = listed.with_journal(tree.describe(file[0] + suffix))
            return listed

        waiting, self._waiting = self._waiting, []
        for (path, journals), listed in _attempts(tree, describe, waiting):
            if isinstance(listed, Exception):
                if journals is not None:
                    self._note_failure(path, listed)
            elif journals is None:
                self.unopened.append(listed)
            else:
                self.listing.files[listed.path] = listed

    def _note_failure(self, path: str, error: Exception) -> None:
        # A file that is not found was deleted after its folder was listed, which is no failure.
        if not isinstance(error, FileNotFoundError):
            reason = str(getattr(error, "strerror", None) or error)
            # A store's error has its URL before the cause, and advice after it.
            self.listing.unlisted[printable(path)] = re.sub(r"^\S+://\S*: |\. .*", "", reason)
