"""Where a segment lies, and what it is called after that."""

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
    """Return the row of a segment that was just read. `old` is the stored segment that it continues."""
    found, scope = new.row, folder.scope
    if old is None:
        return changed(found, root=scope.root, relative=_relative(new, scope), run_folder=folder.path)
    row = old.row
    # A run keeps the root that it was first seen from, whichever folder is ingested later.
    if layout.is_within(found.path, row.root):
        scope = Scope.of_root(row.root)
    keeps_name = found.path == row.path and scope.root != row.root
    has_moved = row.source_key != found.source_key
    return changed(
        row,
        **{name: getattr(found, name) for name in ("format", "log_dir", "part", "path", "first_entry_hash", "joins")},
        root=row.root if keeps_name else scope.root,
        relative=row.relative if keeps_name else _relative(new, scope),
        run_folder=folder.path if has_moved else wider_folder(row.run_folder, folder.path),
        # The files before it may have been deleted since.
        begins=row.begins or "log" if found.begins == "log" else found.begins,
        family=found.family or (None if has_moved else row.family),
        attached=True,
        links_fixed=None,
        error=row.error if new.written <= old.written + SAME_MOMENT_S or found.superseded else None,
        # A segment that has moved is always written anew: this load may already have retired its old revision.
        content=0 if has_moved else row.content,
    )


def wider_folder(stored: str | None, found: str) -> str:
    """Keep a segment in its run folder when the folder has filled up so that its logs are now read apart."""
    return stored if stored and (not found or layout.is_within(found, stored)) else found


def _relative(segment: Segment, scope: Scope) -> str:
    path = segment.row.path
    name = scope.below_root(path)
    if path == layout.unarchived(segment.row.files[0]) or re.search(DATABASES, path):
        name = name.removesuffix(layout.last(path)) + layout.stem(path)
    return "/".join(filter(None, (name, segment.label)))


def family_name(row: RunRow) -> str:
    """Return the name of the run whose parts include this segment: `a` for `a/train`, and `a/cnn` for `a/cnn_train`."""
    family = row.family or row.path
    folder = family if layout.is_within(row.path, family) else layout.parent(family)
    names = row.relative.removesuffix(f"/{row.part}").split("/")[: -row.path[len(folder) :].count("/") or None]
    names += [] if folder == family else [layout.last(family)]
    return "/".join([*(names or [layout.last(family)]), *filter(None, [row.part])])


def moved_checkpoints(old: Segment, new: Segment) -> list[Checkpoint]:
    """Return the stored checkpoints under the segment's present folder."""
    before, now, checkpoints = old.row.log_dir, new.row.log_dir, old.training.checkpoints
    if before == now or old.row.files[0] in new.row.files:
        return checkpoints
    # The folder that moved is where the two paths stop ending alike.
    while before and layout.last(before) == layout.last(now):
        before, now = layout.parent(before), layout.parent(now)
    return [
        each._replace(path=now + each.path[len(before) :]) if layout.is_within(each.path, before) else each
        for each in checkpoints
    ]
