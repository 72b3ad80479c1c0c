"""Which checkpoints a run has, and which of them are still on disk."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from runlake.pipelines.attach.checkpoint_clues import Timeline
from runlake.pipelines.attach.checkpoint_steps import can_place, is_ahead, judge_checkpoints
from runlake.pipelines.attach.on_disk import RunOnDisk
from runlake.pipelines.discover.batches import RunFolder
from runlake.pipelines.model import layout
from runlake.pipelines.model.saved import label_of, lies_beside
from runlake.pipelines.model.saved_contents import SavedCheckpoint, find_saved
from runlake.pipelines.model.segment import SAME_MOMENT_S
from runlake.pipelines.model.training import Checkpoint


def checkpoints_of_runs(runs: Sequence[RunOnDisk], folder: RunFolder) -> dict[RunOnDisk, list[Checkpoint]]:
    if not folder.saved and not any(each.run.training.checkpoints for each in runs):
        return {}
    found = find_saved([*folder.listed, *(folder.saved or ())])
    unseen = {layout.parent(path) for path in folder.unseen}
    known = {each: {saved.path: saved for saved in each.run.training.checkpoints} for each in runs}
    # A checkpoint that holds a state file belongs to the run that the file is a log of.
    stated = {
        file.folder: each
        for each in runs
        for file in each.logs
        if file.folder in known[each] and file.format and file.format.is_cumulative
    }
    logs = {each: Timeline(each.run.training, each.written) for each in runs}
    for saved in found.values():
        if saved.path not in stated and (claim := _claim(saved, found, logs, known)):
            stated[saved.path], known[claim[0]][saved.path] = claim

    def is_listed(path: str) -> bool:
        return folder.saved is not None and layout.is_within(path, folder.scope.folder)

    def updated(checkpoint: Checkpoint, run: RunOnDisk) -> Checkpoint:
        path = checkpoint.path
        is_own = stated.get(path, run if checkpoint.on_disk else None) is run
        if not is_listed(path) and (path in found or path in unseen or not layout.is_checkpoint(layout.basename(path))):
            return checkpoint._replace(on_disk=is_own)
        if is_own and path in found:
            return checkpoint._replace(on_disk=True)
        on_disk = is_own and path in unseen
        return Checkpoint(checkpoint.step, path, on_disk, checkpoint.abandoned, None, False, checkpoint.step_in_log)

    def is_a_neighbours(path: str, run: RunOnDisk) -> bool:
        """Return whether a stored claim is to a checkpoint that lies beside none of the run's logs."""
        is_unclaimed = path in found and stated.get(path) is not run and bool(run.logs)
        return is_unclaimed and not any(lies_beside(path, file.path) for file in run.logs)

    seen_whole = {path: saved for path, saved in found.items() if is_listed(path)}
    listed = {
        run: [updated(each, run) for path, each in own.items() if not is_a_neighbours(path, run)]
        for run, own in known.items()
        if own
    }
    return {
        each: judge_checkpoints(replace(each.run.training, checkpoints=own), seen_whole, each.written)
        for each, own in listed.items()
    }


def _claim(
    saved: SavedCheckpoint,
    found: Mapping[str, SavedCheckpoint],
    logs: Mapping[RunOnDisk, Timeline],
    known: Mapping[RunOnDisk, Mapping[str, Checkpoint]],
) -> tuple[RunOnDisk, Checkpoint] | None:
    """Assign a checkpoint without a state file to a run.

    Return None if the owner is unclear or need not change. `found` has the checkpoints on disk, and `known` those that
    each run already lists, both by path.
    """
    is_trainers = layout.is_checkpoint(layout.basename(saved.path))
    if is_trainers and any(saved.path in each for each in known.values()):
        return None
    owner = _owner(saved.path, [each for each in logs if not each.superseded])
    if owner is None or not (saved.has_weights or is_trainers) or not can_place(saved.path, logs[owner].run):
        return None
    before, ahead = known[owner].get(saved.path), is_ahead(saved.path, logs[owner])
    if ahead and is_trainers:
        return None  # It is still being saved.
    others = [each for each in logs if each is not owner and saved.path in known[each]]
    if any(ahead or (each.superseded and saved.modified <= each.written + SAME_MOMENT_S) for each in others):
        return None  # An earlier training in this folder left it.
    abandoned = ahead and (bool(before and before.abandoned) or _is_left_over(saved, found))
    return owner, Checkpoint(label_of(saved.path).ordinal or 0, saved.path, True, abandoned)


def _owner(path: str, current: list[RunOnDisk]) -> RunOnDisk | None:
    """Return the only run whose logs lie beside the checkpoint, or the one that it is named after, or else None."""
    logs = {each: each.log_paths for each in current}
    near = [each for each in current if any(lies_beside(path, log) for log in logs[each])]
    name = layout.basename(path)
    named = [each for each in near if any(name.startswith(layout.stem(logs[each][0]) + mark) for mark in "_-.")]
    return named[0] if len(named) == 1 else near[0] if len(near) == 1 else None


def _is_left_over(saved: SavedCheckpoint, found: Mapping[str, SavedCheckpoint]) -> bool:
    """Return whether a checkpoint with a lower step or epoch was written later than `saved`.

    If so, `saved` is probably left over from an earlier training. `found` has the checkpoints on disk, by path.
    """
    later = (label_of(path).ordinal for path, each in found.items() if each.modified > saved.modified + SAME_MOMENT_S)
    return any(each is not None and each < (label_of(saved.path).ordinal or 0) for each in later)
