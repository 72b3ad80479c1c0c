"""Group files into run folders: the sets that must be read together, because they may hold the same training.

A group that is too wide costs time and nothing else, since content decides which logs are one run.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator

from runlake.pipelines.model import layout, part_names
from runlake.pipelines.model.formats import Registry
from runlake.pipelines.model.layout import basename, parent

MAX_LOOSE_FILES = 32
"""A folder with more logs than this is a collection of runs, and each file is read alone."""
MAX_SIDE_FOLDERS = 32
"""A folder with more second loggers' folders than this below it is a project, not a run."""
_MAX_JOB_FOLDERS = 4
"""A job's folder with more folders than this below it has been used by many jobs."""
_MAX_AROUND = 256
_MAX_DEPTH = 3
_LOG_FOLDERS = {"log", "logs", "logging"}

Groups = dict[str, list[str]]


def group_files(paths: Iterable[str], formats: Registry, around: Collection[str] = ()) -> Groups:
    """Group paths into run folders. Only a sidecar that is shared by a collection of runs is in several groups.

    If `around` is given, only the groups of those paths are sure to be present and complete, which is faster.
    """
    by_folder: Groups = defaultdict(list)
    for path in paths:
        by_folder[path.rpartition("/")[0]].append(path)
    by_run: Groups = defaultdict(list)
    for folder, files in by_folder.items():
        by_run[_run_folder(folder, formats)] += files
    if not 0 < len(around) <= _MAX_AROUND:
        return _merged(by_run, formats)
    # A folder only merges into one above it, and more readily when it has fewer siblings. So widen the scope until no
    # folder merges out of it.
    tops = {_run_folder(parent(path), formats) for path in around}
    while True:
        below = tuple(f"{top}/" for top in tops)
        inside = {key: files for key, files in by_run.items() if key in tops or key.startswith(below)}
        above = {key: by_run[key] for top in tops for key in _and_above(top) if key in by_run}
        groups, own = _merged(above | inside, formats), {path for files in inside.values() for path in files}
        reached = {folder_of(key) for key, files in groups.items() if not own.isdisjoint(files)}
        if not (outside := {folder for folder in reached - tops if not folder.startswith(below)}):
            return groups
        tops |= outside


def folder_of(key: str) -> str:
    """Return the folder that a key of `group_files` stands for.

    The key is the folder itself, or `FOLDER//NAME` for one run in a folder that holds the logs of many.
    """
    return key.rpartition("//")[0] if "//" in key.rpartition("://")[2] else key


def _run_folder(folder: str, formats: Registry) -> str:
    return formats.run_folder(folder) or layout.output_folder(folder)


def _and_above(folder: str) -> Iterator[str]:
    while folder:
        yield folder
        folder = parent(folder)


def _merged(folders: Groups, formats: Registry) -> Groups:
    by_run: Groups = defaultdict(list, {folder: list(files) for folder, files in folders.items()})
    jobs = _job_folders(by_run)
    _merge_side_folders(by_run, formats)
    _merge_jobs(by_run, jobs)
    groups: Groups = {}
    for folder, files in by_run.items():
        groups |= _split_collection(folder, files, formats)
    _merge_part_folders(groups)
    return groups


def _merge_part_folders(groups: Groups) -> None:
    """Merge sibling groups that may hold parts of one run, such as `train/` and `val/`, into their parent's group."""
    for folder in [key for key in groups if part_names.is_part_folder(basename(key))]:
        if len(groups[folder]) <= MAX_LOOSE_FILES:
            above = part_names.above_part_folders(folder)
            groups[above] = [*groups.get(above, ()), *groups.pop(folder)]


def _job_folders(groups: Groups) -> set[str]:
    """Return the folders that a job ran in: those with Hydra's config, or with Lightning's logs and a job's output."""
    jobs = {folder for folder, files in groups.items() if any(f"/{layout.HYDRA}/" in path for path in files)}
    above = {folder.rpartition("/lightning_logs/")[0] for folder in groups if "/lightning_logs/" in folder}
    return jobs | {
        folder for folder in above if any(path.endswith((".out", ".err")) for path in groups.get(folder, ()))
    }


def _merge_jobs(groups: Groups, jobs: set[str]) -> None:
    """Merge the groups below each job's folder, where its loggers write, into that folder's group if they are few."""
    below: Groups = defaultdict(list)
    for folder in groups.keys() - jobs if jobs else ():
        if job := _nearest(folder, jobs):
            below[job].append(folder)
    for job, folders in below.items():
        if len(folders) <= _MAX_JOB_FOLDERS:
            groups[job] += [path for folder in sorted(folders) for path in groups.pop(folder)]


def _merge_side_folders(groups: Groups, formats: Registry) -> None:
    """Add each folder of a second logger, such as TensorBoard's beside a CSV log, to the run folder above it."""
    with_main_log = {folder for folder, files in groups.items() if any(map(_is_main_log, files))}
    owners = {folder: _nearest(folder, with_main_log) for folder in groups if basename(folder) in _LOG_FOLDERS}
    for format in formats.second_loggers:
        with_format = {folder for folder, files in groups.items() if any(map(format.may_hold, files))}
        for folder in with_format - with_main_log:
            by_path = format.parent_run(folder) if format.parent_run else None
            owners[folder] = by_path or _nearest(folder, with_main_log) or _nearest(folder, with_format)
    side_folders: Groups = defaultdict(list)
    for folder in groups:
        if owner := owners.get(folder):
            side_folders[owner].append(folder)
    # Deepest first, so that a folder takes its own side folders along when it is merged itself.
    for owner in sorted(side_folders, key=len, reverse=True):
        if len(side_folders[owner]) <= MAX_SIDE_FOLDERS or any(map(formats.marks_run, groups.get(owner, ()))):
            for folder in side_folders[owner]:
                groups[owner] += groups.pop(folder)


def _nearest(folder: str, among: set[str]) -> str | None:
    """Return the nearest of the three folders above `folder` that is in `among`, or None."""
    return next(filter(among.__contains__, [folder := parent(folder) for _ in range(_MAX_DEPTH)]), None)


def _is_main_log(path: str) -> bool:
    # `output.log` is a capture of the console, which lies beside another logger's files.
    return layout.has_default_name(path) and basename(path) != "output.log" and not layout.is_archive(path)


def _split_collection(folder: str, files: list[str], formats: Registry) -> Groups:
    if len(files) <= MAX_LOOSE_FILES or any(map(formats.marks_run, files)):
        return {folder: files}
    loose: list[str] = []
    sidecars: Groups = defaultdict(list)
    for path in sorted(path for path in files if parent(path) == folder):
        if (tag := formats.sidecar_for(path)) is not None:
            sidecars[tag].append(path)
        elif layout.is_archive(path):
            continue
        elif not (_is_main_log(path) or any(format.may_hold(path) for format in formats.second_loggers)):
            loose.append(path)
    if len(loose) <= MAX_LOOSE_FILES:
        return {folder: files}
    shared = sidecars[""] if len(sidecars[""]) <= MAX_LOOSE_FILES else []
    groups: Groups = {}
    for path in loose:
        own = [sidecar for tag in sorted(layout.log_tags(path) - {""}) for sidecar in sidecars.get(tag, ())]
        group = groups.setdefault(f"{folder}//{part_names.shared_stem(path)}", [*shared])
        group += [*(sidecar for sidecar in own if sidecar not in group), path]
    return groups | {folder: sorted(set(files) - set(loose))}
