"""Works out a segment's root, run folder and name, keeping them stable from one load to the next."""

import re

from msgspec.structs import replace as changed

from runlake.pipelines.discover.batches import RunFolder
from runlake.pipelines.model import layout
from runlake.pipelines.model.formats import DATABASES
from runlake.pipelines.model.listing import Scope
from runlake.pipelines.model.rows import RunRow
from runlake.pipelines.model.segment import SAME_MOMENT_S, Segment
from runlake.pipelines.model.training import Checkpoint


def located(new: Segment, old: Segment | None, folder: RunFolder) -> RunRow:
    """Return the row of a newly read segment, with its root, name and run folder filled in.

    `old` is the stored segment that `new` continues, if any. Its id and other stored fields are kept.
    """
    new_row, scope = new.row, folder.scope
    if old is None:
        return changed(new_row, root=scope.root, relative=_relative(new, scope), run_folder=folder.path)
    row = old.row
    # A run keeps the root that it was first seen from, whichever folder is ingested later.
    if layout.is_within(new_row.path, row.root):
        scope = Scope.of_root(row.root)
    keeps_name = new_row.path == row.path and scope.root != row.root
    has_moved = row.source_key != new_row.source_key
    return changed(
        row,
        **{name: getattr(new_row, name) for name in ("format", "log_dir", "part", "path", "first_entry_hash", "joins")},
        root=row.root if keeps_name else scope.root,
        relative=row.relative if keeps_name else _relative(new, scope),
        run_folder=folder.path if has_moved else wider_folder(row.run_folder, folder.path),
        # The files before it may have been deleted since.
        begins=row.begins or "log" if new_row.begins == "log" else new_row.begins,
        family=new_row.family or (None if has_moved else row.family),
        attached=True,
        links_fixed=None,
        error=row.error if new.written <= old.written + SAME_MOMENT_S or new_row.superseded else None,
        # A segment that has moved is always written anew: this load may already have retired its old revision.
        content=0 if has_moved else row.content,
    )


def wider_folder(stored: str | None, found: str) -> str:
    """Return the stored run folder if it contains the one just found, and otherwise the one just found.

    A folder that gains many logs is read as several subfolders, and that must not move its stored segments.
    """
    return stored if stored and (not found or layout.is_within(found, stored)) else found


def _relative(segment: Segment, scope: Scope) -> str:
    path = segment.row.path
    name = scope.below_root(path)
    if path == layout.without_rotation(segment.row.files[0]) or re.search(DATABASES, path):
        name = name.removesuffix(layout.basename(path)) + layout.stem(path)
    return "/".join(filter(None, (name, segment.label)))


def family_name(row: RunRow) -> str:
    """Return the name of a run that is spread over sibling files, given the segment of one of those files.

    For example, `a/train` gives `a`, and `a/cnn_train` gives `a/cnn`.
    """
    family = row.family or row.path
    folder = family if layout.is_within(row.path, family) else layout.parent(family)
    names = row.relative.removesuffix(f"/{row.part}").split("/")[: -row.path[len(folder) :].count("/") or None]
    names += [] if folder == family else [layout.basename(family)]
    return "/".join([*(names or [layout.basename(family)]), *filter(None, [row.part])])


def moved_checkpoints(old: Segment, new: Segment) -> list[Checkpoint]:
    """Return the checkpoints of `old`, with their paths updated if the log has moved to the folder of `new`."""
    before, now, checkpoints = old.row.log_dir, new.row.log_dir, old.training.checkpoints
    if before == now or old.row.files[0] in new.row.files:
        return checkpoints
    # Strip the common suffix of the two paths, to find the folder that was moved or renamed.
    while before and layout.basename(before) == layout.basename(now):
        before, now = layout.parent(before), layout.parent(now)
    return [
        each._replace(path=now + each.path[len(before) :]) if layout.is_within(each.path, before) else each
        for each in checkpoints
    ]
