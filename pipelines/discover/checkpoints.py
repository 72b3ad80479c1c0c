"""Ties the files of checkpoints, which are listed and never opened, to the logs that they lie beside."""

from collections import defaultdict
from collections.abc import Collection, Iterable

import xxhash

from runlake.pipelines.discover.listing import Listing
from runlake.pipelines.model import layout, saved
from runlake.pipelines.model.listing import Listed, is_url

_RULES = 2
"""Raise it when the same checkpoints would be judged differently. The folders that have any are then read again."""


def note_checkpoints(listing: Listing, unopened: Collection[Listed]) -> None:
    """Group the checkpoints' files, `unopened`, into `listing.saved`, and make a change to them trigger a reload.

    For that, one log in each folder gets a hash of the nearby checkpoints in its `checkpoints` field.
    """
    parts = saved.files_by_checkpoint(unopened)
    # A sweep's folder `epoch_10` is a run. Only the Trainer puts a log into a checkpoint.
    others = {path for path in parts if not layout.is_checkpoint(layout.basename(path))}
    runs = {layout.parent(path) for path in listing.files if layout.parent(path) in others and _is_other_log(path)}
    by_folder: defaultdict[str, list[Listed]] = defaultdict(list)
    for checkpoint, files in parts.items():
        if checkpoint not in runs:
            by_folder[saved.saved_in(checkpoint)] += files
    listing.saved = dict(by_folder)
    hashes = {
        folder: xxhash.xxh3_64_hexdigest(repr((_RULES, sorted(map(_traits, files)))).encode())
        for folder, files in by_folder.items()
    }
    one_each = {layout.parent(path): path for path in sorted(listing.files)}
    for folder, path in one_each.items():
        if mark := "".join(f":{hashes[each]}" for each in sorted(saved.output_folders(folder) & hashes.keys())):
            listing.files[path] = listing.files[path]._replace(checkpoints=mark)


def _traits(file: Listed) -> tuple[str, int, float]:
    """Return the path, size and time that identify a version of a checkpoint's file. A URL's time is ignored."""
    return file.path, file.size, 0 if is_url(file.path) else file.modified


def _is_other_log(path: str) -> bool:
    return layout.has_default_name(path) and not path.endswith("/trainer_state.json")


def saved_beside(listing: Listing, paths: Iterable[str]) -> list[Listed]:
    """Return the listed files of the checkpoints that may belong to the logs at `paths`."""
    folders = {each for folder in set(map(layout.parent, paths)) for each in saved.output_folders(folder)}
    return [file for folder in sorted(folders) for file in listing.saved.get(folder, ())]
