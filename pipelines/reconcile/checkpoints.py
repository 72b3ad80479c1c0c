"""Which checkpoints a run has, and which of them are still on disk."""

from collections.abc import Mapping

from runlake.pipelines.discover.batches import RunFolder
from runlake.pipelines.model import layout
from runlake.pipelines.model.saved import label_of, lies_beside
from runlake.pipelines.model.saved_contents import Saved, find_saved
from runlake.pipelines.model.training import Checkpoint, Training
from runlake.pipelines.normalize.logged_run import SAME_MOMENT_S
from runlake.pipelines.reconcile.checkpoint_clues import Timeline
from runlake.pipelines.reconcile.checkpoint_steps import can_place, is_ahead, judge_checkpoints
from runlake.pipelines.reconcile.run_builder import RunBuilder


def update_checkpoints(runs: dict[RunBuilder, Training], folder: RunFolder) -> None:
    if not folder.saved and not any(run.checkpoints for run in runs.values()):
        return
    found = find_saved([*folder.listed, *(folder.saved or ())])
    unseen = {layout.parent(path) for path in folder.unseen}
    stated = {
        checkpoint.path: builder
        for builder in runs
        for logged in builder.logged_runs
        for checkpoint in logged.training.checkpoints
    }
    known = {builder: {each.path: each for each in _moved(builder, run.checkpoints)} for builder, run in runs.items()}
    logs = {builder: Timeline(run, builder.written) for builder, run in runs.items()}
    for saved in found.values():
        if saved.path not in stated and (claim := _claim(saved, found, logs, known)):
            stated[saved.path], known[claim[0]][saved.path] = claim

    def is_listed(path: str) -> bool:
        return folder.saved is not None and layout.is_within(path, folder.scope.folder)

    def updated(checkpoint: Checkpoint, builder: RunBuilder) -> Checkpoint:
        path = checkpoint.path
        is_own = stated.get(path, builder if checkpoint.on_disk else None) is builder
        if not is_listed(path) and (path in found or path in unseen or not layout.is_checkpoint(layout.last(path))):
            return checkpoint._replace(on_disk=is_own)
        if is_own and path in found:
            return checkpoint._replace(on_disk=True)
        on_disk = is_own and path in unseen
        return Checkpoint(checkpoint.step, path, on_disk, checkpoint.abandoned, None, False, checkpoint.step_in_log)

    def is_a_neighbours(path: str, builder: RunBuilder) -> bool:
        """Tell whether a stored claim is to a checkpoint that lies beside none of the run's logs."""
        is_unclaimed = path in found and stated.get(path) is not builder and bool(builder.files)
        return is_unclaimed and not any(lies_beside(path, file.path) for file in builder.files)

    seen_whole = {path: saved for path, saved in found.items() if is_listed(path)}
    for builder, run in runs.items():
        run.checkpoints = [
            updated(each, builder) for path, each in known[builder].items() if not is_a_neighbours(path, builder)
        ]
        run.checkpoints = judge_checkpoints(run, seen_whole, builder.written)


def _claim(
    saved: Saved,
    found: Mapping[str, Saved],
    logs: Mapping[RunBuilder, Timeline],
    known: Mapping[RunBuilder, Mapping[str, Checkpoint]],
) -> tuple[RunBuilder, Checkpoint] | None:
    """The run of a checkpoint that holds no state to say so. None if that is unclear, or is as it was."""
    is_trainers = layout.is_checkpoint(layout.last(saved.path))
    if is_trainers and any(saved.path in each for each in known.values()):
        return None
    builder = _owner(saved.path, [each for each in logs if not each.superseded])
    if builder is None or not (saved.has_weights or is_trainers) or not can_place(saved.path, logs[builder].run):
        return None
    before, ahead = known[builder].get(saved.path), is_ahead(saved.path, logs[builder])
    if ahead and is_trainers:
        return None  # It is still being saved.
    others = [each for each in logs if each is not builder and saved.path in known[each]]
    if any(ahead or (each.superseded and saved.modified <= each.written + SAME_MOMENT_S) for each in others):
        return None  # An earlier training in this folder left it.
    abandoned = ahead and (bool(before and before.abandoned) or _is_left_over(saved, found))
    return builder, Checkpoint(label_of(saved.path).ordinal or 0, saved.path, True, abandoned)


def _owner(path: str, current: list[RunBuilder]) -> RunBuilder | None:
    """The only run whose folder it lies in, or else the one that it is named after."""
    logs = {
        each: [file.path for file in each.files] or list(each.stored.digests if each.stored else ()) for each in current
    }
    near = [each for each in current if any(lies_beside(path, log) for log in logs[each])]
    name = layout.last(path)
    named = [each for each in near if any(name.startswith(layout.stem(logs[each][0]) + mark) for mark in "_-.")]
    return named[0] if len(named) == 1 else near[0] if len(near) == 1 else None


def _is_left_over(saved: Saved, found: Mapping[str, Saved]) -> bool:
    """Whether a checkpoint with a lower count was written after it."""
    later = (label_of(path).ordinal for path, each in found.items() if each.modified > saved.modified + SAME_MOMENT_S)
    return any(each is not None and each < (label_of(saved.path).ordinal or 0) for each in later)


def _moved(builder: RunBuilder, checkpoints: list[Checkpoint]) -> list[Checkpoint]:
    """The checkpoints under the run's present folder. Those that were listed there come last."""
    new = builder.source_key.log_dir
    old = builder.stored.source_key.log_dir if builder.stored else new
    if old == new:
        return checkpoints
    # The folder that moved is where the two paths stop ending alike.
    while old and layout.last(old) == layout.last(new):
        old, new = layout.parent(old), layout.parent(new)
    present = {each.path for logged in builder.logged_runs for each in logged.training.checkpoints}
    left = [each for each in checkpoints if layout.is_within(each.path, old) and each.path not in present]
    return [
        *(each._replace(path=new + each.path[len(old) :]) for each in left),
        *(each for each in checkpoints if each not in left),
    ]
