"""The candidate files that one load found, and which paths it looked at."""

from dataclasses import dataclass, field

from runlake.pipelines.discover.sources import exists
from runlake.pipelines.model.formats import Registry
from runlake.pipelines.model.layout import HYDRA, basename, is_archive, is_within, parent
from runlake.pipelines.model.listing import Listed, Scope
from runlake.pipelines.settings import glob_matcher

_SKIPPED_NAMES = {"node_modules", "site-packages", "__pycache__", "__MACOSX"}


@dataclass
class Listing:
    formats: Registry
    excludes: tuple[str, ...] = ()
    files: dict[str, Listed] = field(default_factory=dict)
    saved: dict[str, list[Listed]] = field(default_factory=dict)
    """The files of checkpoints that are never opened, by the output folder that they were saved in."""
    scopes: dict[str, Scope] = field(default_factory=dict)
    """By folder."""
    named: dict[str, Scope] = field(default_factory=dict)
    """The files that were given directly."""
    folders: list[str] = field(default_factory=list)
    """The local folders that were listed."""
    unlisted: dict[str, str] = field(default_factory=dict)
    """What could not be listed, and why."""
    absent: list[str] = field(default_factory=list)
    """URLs with nothing behind them. A store has no empty folders, so each is mistyped or has been emptied."""

    def scope_of(self, path: str) -> Scope | None:
        """Return the scope of the outermost listed folder that contains `path`.

        Without such a folder, return the file's own scope if it was given by name, and otherwise None.
        """
        found, folder = self.named.get(path), path
        while folder:
            folder = parent(folder)
            found = self.scopes.get(folder, found)
        return found

    def covers(self, path: str) -> bool:
        """Tell whether this listing would include the file if it existed, so that its absence means it was deleted."""
        if path in self.files:
            return True
        scope = self.scope_of(path)
        if scope is None or self.is_excluded(path, scope) or any(is_within(path, bad) for bad in self.unlisted):
            return False
        # A file that a listing skips may still have been loaded by name.
        names = path[len(scope.folder) + 1 :].split("/")
        is_skipped = not self.formats.is_candidate(path) or any(map(is_skipped_name, names))
        # So can a file in an archive, which a listing of the folder above does not open.
        is_skipped = is_skipped or any(map(is_archive, names[:-1]))
        return not (is_skipped and exists(path))

    def is_excluded(self, path: str, scope: Scope) -> bool:
        if not self.excludes:
            return False
        # Folders above the root take no part, unless the glob is absolute.
        relative = glob_matcher(tuple(glob for glob in self.excludes if not glob.startswith("/")))
        absolute = glob_matcher(tuple(glob for glob in self.excludes if glob.startswith("/")))
        return relative(f"{basename(scope.root)}/{scope.below_root(path)}") or absolute(path)


def is_skipped_name(name: str) -> bool:
    return (name.startswith(".") and name != HYDRA) or name in _SKIPPED_NAMES
