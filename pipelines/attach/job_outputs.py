"""Matches each job's output file to a run, and works out from it whether the run finished or failed."""

import heapq
from collections.abc import Sequence
from typing import NamedTuple

from runlake.pipelines.attach.on_disk import RunOnDisk
from runlake.pipelines.extract.file import File
from runlake.pipelines.extract.jobs.job_failures import Cause
from runlake.pipelines.model import layout
from runlake.pipelines.model.provenance import Provenance, merged
from runlake.pipelines.model.rows import RunRow
from runlake.pipelines.model.segment import SAME_MOMENT_S

_FLUSH_S = 30.0
"""Loggers go on writing for a moment after a crash. A run that was written later than this was started again."""


class Ending(NamedTuple):
    is_finished: bool
    error: str | None
    provenance: Provenance | None
    """What the latest job printed about its launch."""


def endings_of_runs(runs: Sequence[RunOnDisk], files: Sequence[File]) -> dict[RunOnDisk, Ending]:
    """Return how each run ended, for the runs whose job output is among `files`."""
    outputs = _outputs_by_run([run for run in runs if not run.superseded], files)
    return {run: _ending(run, own) for run, own in outputs.items()}


def error_of_parts(parts: Sequence[RunRow]) -> str | None:
    """Return the error of a run made of several segments, ignoring those of segments that another one outlasted.

    `parts` are the segments' rows. Return None if no error remains.
    """

    def went_on(other: RunRow, failed: RunRow) -> bool:
        return (
            (other.modified_at or 0) > (failed.modified_at or 0) + _FLUSH_S * 1e6
            or (other.late_start or 0) > (failed.late_start or 0)
            or (other.status == "finished" != failed.status)
        )

    return next((part.error for part in parts if part.error and not any(went_on(each, part) for each in parts)), None)


def _outputs_by_run(current: Sequence[RunOnDisk], files: Sequence[File]) -> dict[RunOnDisk, list[File]]:
    outputs: dict[RunOnDisk, list[File]] = {}
    if not (printed := [file for file in files if file.job_output]):
        return outputs
    # Of several trainings in one file, the last is the one that ended there.
    owners = {file: on_disk for on_disk in current for file in on_disk.logs}
    by_job = {_job(file): on_disk for file, on_disk in owners.items()}
    for file in printed:
        owner = owners.get(file) or by_job.get(_job(file))
        if owner is None and file.status != "loaded" and (run := _ended_with(file, current)):
            # A run that is itself a job's output has nothing to do with the other jobs' in its folder.
            is_job = all(each.job_output for each in run.main_logs)
            owner = None if is_job and not _is_stream(file) else run
        if owner:
            outputs.setdefault(owner, []).append(file)
    return outputs


def _ended_with(file: File, current: Sequence[RunOnDisk]) -> RunOnDisk | None:
    """Choose the run of a job's output file: the only run, or the one last written clearly nearest to it in time.

    Return None if no run of `current` stands out.
    """
    if len(current) < 2:
        return next(iter(current), None)
    apart = {on_disk: abs(on_disk.written - file.listed.modified) for on_disk in current}
    nearest, second = heapq.nsmallest(2, current, key=apart.__getitem__)
    return nearest if apart[nearest] <= min(_FLUSH_S, apart[second] - SAME_MOMENT_S) else None


def _job(file: File) -> str:
    """Return the file's path without its extension, so that `slurm-7.out` and `slurm-7.err` have one key."""
    return f"{file.folder}/{layout.stem(file.path)}"


def _is_stream(file: File) -> bool:
    return layout.stem(file.path).lower() in ("stderr", "err", "error", "errors", "stdout", "output", "nohup")


def _ending(on_disk: RunOnDisk, outputs: Sequence[File]) -> Ending:
    newest = max(on_disk.written, *(file.listed.modified for file in outputs))
    # Where the times are equal, as after a clone, the job with the higher number is the later one.
    recent = [file for file in outputs if file.listed.modified >= newest - _FLUSH_S]
    jobs = {_job(file) for file in recent if file.name.startswith("slurm-")}
    earlier_jobs = sorted(jobs, key=lambda job: (len(job), job))[:-1]
    job_outputs = {file: file.job_output for file in recent if file.job_output and _job(file) not in earlier_jobs}
    is_finished = any(each.is_finished for each in job_outputs.values())
    provenance = merged(*(file.provenance for file in sorted(job_outputs, key=lambda file: file.listed.modified)))
    main = {_job(file) for file in on_disk.main_logs}
    # Slurm reports a requeue on stderr, and a launcher may report the resulting signals on stdout.
    requeued = {_job(file) for file, output in job_outputs.items() if output.is_requeued}
    for file, output in sorted(job_outputs.items(), key=lambda each: -each[1].cause):
        if _job(file) in requeued and output.cause <= Cause.KILLED:
            continue
        # Beside a finished run, an error is an earlier attempt's unless it was written afterwards.
        is_final = _job(file) in main or file.listed.modified > on_disk.written + SAME_MOMENT_S
        if output.error and (is_final or not (is_finished or on_disk.run.training.metadata.status == "finished")):
            return Ending(is_finished, output.error, provenance)
    return Ending(is_finished, None, provenance)
