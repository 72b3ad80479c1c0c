"""Work out which run folders have changed since they were loaded."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Set
from functools import cache

import msgspec
import xxhash

from runlake.errors import UsageError
from runlake.pipelines.discover.batches import RunFolder
from runlake.pipelines.discover.listing import Listing
from runlake.pipelines.discover.run_folders import Groups, folder_of, group_files
from runlake.pipelines.model.formats import Registry
from runlake.pipelines.model.layout import is_within
from runlake.pipelines.model.listing import Listed, Scope
from runlake.pipelines.model.rows import FileRow, RunRow
from runlake.pipelines.settings import FileSettings, Settings


def read_by(own: FileSettings, version: str) -> str:
    """Return a key for the reader's `version` and a file's `own` settings. The file is read again when it changes."""
    return f"{version}:{xxhash.xxh3_64_hexdigest(msgspec.json.encode(own))}"


def changed_folders(
    listing: Listing, settings: Settings, files: Mapping[str, FileRow], runs: Callable[[], Iterable[RunRow]]
) -> list[RunFolder]:
    """Compare the listing with the stored `files`, and return the run folders with a new, changed or deleted file.

    `runs` returns the stored segments. It is called only if something changed, since reading them is slow.
    """
    for url in listing.absent:
        if not any(path.startswith(url + "/") for path in files):
            raise UsageError(f"{url}: no such file or folder. Check the URL.")
    changed = _changed_files(listing, files, settings)
    if not changed:
        return []
    paths_now_and_before = [*listing.files, *(path for path in files if path not in listing.files)]
    groups = group_files(paths_now_and_before, listing.formats, around=changed)
    near = _runs_in(groups, runs())
    if _spans_other_groups(near, groups, changed, files, listing.formats):
        groups = group_files(paths_now_and_before, listing.formats)
        near = _runs_in(groups, runs())
    _keep_runs_together(groups, near, files, listing.formats)
    by_group = _runs_by_group(groups, near)
    folders = []
    for key, paths in sorted(groups.items()):
        if first := next((path for path in paths if path in changed), None):
            scope = listing.scope_of(first)
            assert scope is not None
            listed = [listing.files[path] for path in paths if path in listing.files]
            known = {path: files[path] for path in paths if path in files}
            gone = [path for path in known if path in changed and path not in listing.files]
            saved = _saved(listing, scope, key, paths)
            folders.append(RunFolder(scope, listed, known, gone, by_group[key], saved, folder_of(key)))
    return folders


def _saved(listing: Listing, scope: Scope, key: str, paths: list[str]) -> list[Listed] | None:
    if scope.folder not in listing.scopes or any(is_within(each, key) for each in listing.unlisted):
        return None
    # In a collection of runs, each log is read alone and cannot tell whose a checkpoint is.
    if not listing.saved or folder_of(key) != key:
        return []
    from runlake.pipelines.discover.checkpoints import saved_beside

    return saved_beside(listing, paths)


def _changed_files(listing: Listing, known: Mapping[str, FileRow], settings: Settings) -> set[str]:
    @cache
    def current(own: FileSettings, loaded_as: str | None, path: str) -> str:
        return read_by(own, listing.formats.version_for(loaded_as, path))

    changed = {
        path for path in known.keys() - listing.files.keys() if known[path].status != "missing" and listing.covers(path)
    }
    for path, listed in listing.files.items():
        # Only plug-ins make the version depend on the path. Otherwise leave it out, so that the cache hits.
        row, asked = known.get(path), path if listing.formats.plugins else ""
        if (
            not row
            or row.signature != listed.signature
            or (row.has_waiting_line and listed.expects_no_writes)
            or row.read_by != current(settings.for_file(path), row.loaded_as, asked) + listed.checkpoints
        ):
            changed.add(path)
    return changed


def _runs_in(groups: Groups, runs: Iterable[RunRow]) -> list[RunRow]:
    grouped = {path for paths in groups.values() for path in paths}
    return [run for run in runs if not grouped.isdisjoint(run.files)]


def _logs_of(run: RunRow, files: Mapping[str, FileRow], formats: Registry) -> list[str]:
    """Return the run's logs whose content is unchanged since the run was read from them. Sidecars do not count."""
    rows = ((files.get(path), digest) for path, digest in zip(run.files, run.digests, strict=True))
    sidecars = {format.name for format in formats.values() if format.is_sidecar}
    return [row.path for row, digest in rows if row and row.digest == digest and row.loaded_as not in {None, *sidecars}]


def _spans_other_groups(
    runs: Iterable[RunRow], groups: Groups, changed: Set[str], files: Mapping[str, FileRow], formats: Registry
) -> bool:
    """Tell whether a run has logs both inside and outside the changed groups, so that all files must be regrouped."""
    wanted = {path for paths in groups.values() if not changed.isdisjoint(paths) for path in paths}
    logs = ({run.files[0], *_logs_of(run, files, formats)} for run in runs if len(run.files) > 1)
    return any(each & wanted and each - wanted for each in logs)


def _keep_runs_together(
    groups: Groups, runs: Iterable[RunRow], files: Mapping[str, FileRow], formats: Registry
) -> None:
    """Merge the groups that hold logs of one run. A folder that fills up is split by file, which may separate them."""
    group_of = {path: key for key, paths in groups.items() for path in paths}
    for run in runs:
        for path in _logs_of(run, files, formats)[1:] if len(run.files) > 1 else ():
            if path not in group_of or run.files[0] not in group_of:
                continue
            if (key := group_of[path]) != (own := group_of[run.files[0]]):
                merged = groups.pop(key)
                groups[own] = list(dict.fromkeys([*groups[own], *merged]))
                group_of |= dict.fromkeys(merged, own)


def _runs_by_group(groups: Groups, runs: Iterable[RunRow]) -> defaultdict[str, list[RunRow]]:
    """Assign each run to the group that contains its main log, which is the first of its `files`."""
    group_of = {path: key for key, paths in groups.items() for path in paths}
    by_group = defaultdict(list)
    for run in runs:
        if (key := group_of.get(run.files[0])) is not None:
            by_group[key].append(run)
    return by_group
