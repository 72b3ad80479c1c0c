"""Stores a folder's results, checkpoints and errors with the segments of the runs that they belong to."""

from collections.abc import Sequence
from dataclasses import replace

from msgspec.structs import replace as changed

from runlake.pipelines.attach.checkpoints import checkpoints_of_runs
from runlake.pipelines.attach.job_outputs import Ending, endings_of_runs
from runlake.pipelines.attach.on_disk import RunOnDisk
from runlake.pipelines.attach.sidecars import results_of_runs, with_files, with_results
from runlake.pipelines.discover.batches import RunFolder
from runlake.pipelines.extract.file import File
from runlake.pipelines.link.run import LinkedRun, tracker_id
from runlake.pipelines.model.provenance import merged
from runlake.pipelines.model.segment import Segment
from runlake.pipelines.model.training import Checkpoint, first_step, last_step
from runlake.pipelines.normalize.folder import Sidecar


def attach(
    runs: Sequence[LinkedRun], folder: RunFolder, files: Sequence[File], sidecars: Sequence[Sidecar]
) -> list[LinkedRun]:
    """Return the runs with the folder's results, checkpoints and job errors attached.

    This also updates the files: it marks the sidecars that a run used as loaded, and rejects points without a step.
    """
    by_path = {file.path: file for file in files}
    on_disk = [RunOnDisk.of(each, by_path) for run in runs for each in run.with_copies()]
    results = results_of_runs(sidecars, on_disk)
    checkpoints = checkpoints_of_runs(on_disk, folder)
    endings = endings_of_runs(on_disk, files)
    attached = {}
    for each in on_disk:
        run = _with_results(each.run, results[each]) if each in results else each.run
        run = _with_checkpoints(run, checkpoints[each]) if each in checkpoints else run
        attached[each.run] = _with_ending(run, endings[each]) if each in endings else run
        for path, count in run.unplaced.items():
            if path in by_path:
                by_path[path].reject(
                    f"these points match no step of the run's {run.row.format} log", count=count, fault=False
                )
    used = (
        {path for run in attached.values() for segment in run.segments for path in segment.row.files}
        if sidecars
        else set()
    )
    for sidecar in sidecars:
        if sidecar.file.path in used:
            sidecar.file.mark_loaded()
        else:
            sidecar.file.reason = "it holds settings or results, and no run's log lies beside it."
    return [
        replace(attached[run], copies=[attached[copy] for copy in run.copies]) if run.copies else attached[run]
        for run in runs
    ]


def _with_results(run: LinkedRun, sidecars: Sequence[Sidecar]) -> LinkedRun:
    holder = run.latest[0]
    step = max(run.training.metadata.last_step or 0, last_step(run.training.curves))
    training = with_results(holder.training, sidecars, step)
    whole = training if run.training is holder.training else with_results(run.training, sidecars, step)
    return run.with_segments({holder: replace(holder, row=with_files(holder.row, sidecars), training=training)}, whole)


def _with_checkpoints(run: LinkedRun, checkpoints: Sequence[Checkpoint]) -> LinkedRun:
    """Store each checkpoint with the segment that already had it, or else with the attempt that covers its step."""
    attempts = [
        each for each in run.segments if each.row.format == run.row.format and each.row.family == run.row.family
    ]
    attempts = [each for each in attempts if not each.row.family or each.source_key == run.row.source_key]
    holders = {known.path: (each, known) for each in run.segments for known in each.training.checkpoints}
    held: dict[Segment, list[Checkpoint]] = {each: [] for each in run.segments}
    for checkpoint in checkpoints:
        step = checkpoint.step if checkpoint.step_in_log is None else checkpoint.step_in_log
        reached = (each for each in reversed(attempts) if first_step(each.training.curves) <= step)
        holder, known = holders.get(checkpoint.path) or (next(reached, attempts[0]), None)
        # Being abandoned by a later attempt depends on the link, so the segment must not keep it after `runlake split`.
        is_derived = known is not None and not known.abandoned and holder not in run.latest
        held[holder].append(checkpoint._replace(abandoned=False) if is_derived else checkpoint)
    segments = {each: replace(each, training=replace(each.training, checkpoints=own)) for each, own in held.items()}
    return run.with_segments(segments, replace(run.training, checkpoints=list(checkpoints)))


def _with_ending(run: LinkedRun, ending: Ending) -> LinkedRun:
    holder = max(run.latest, key=lambda each: each.written)
    segments = {
        each: replace(each, row=changed(each.row, error=ending.error if each is holder else None))
        for each in run.latest
    }
    metadata = holder.training.metadata
    # A tracker's record is exact. What any other segment has may be from an earlier job's output.
    sources = ending.provenance, metadata.provenance
    metadata = metadata.changed(provenance=merged(*(sources if tracker_id(holder.row) else reversed(sources))))
    segments[holder] = replace(segments[holder], training=replace(holder.training, metadata=metadata))
    training = run.training
    if ending.is_finished:
        lead = segments[run.latest[0]]
        segments[run.latest[0]] = replace(
            lead, training=replace(lead.training, metadata=lead.training.metadata.changed(status="finished"))
        )
        training = replace(training, metadata=training.metadata.changed(status="finished"))
    return run.with_segments(segments, training)
