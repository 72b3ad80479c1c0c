"""Sibling files that each hold a part of one run. They share an axis but no curve, so joining them hides no point."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from runlake.pipelines.link import thresholds
from runlake.pipelines.link.compose.units import in_unit_of
from runlake.pipelines.link.run import LinkedRun
from runlake.pipelines.model.arrays import rises
from runlake.pipelines.model.part_names import PartName, read_part_name
from runlake.pipelines.model.segment import SAME_MOMENT_S
from runlake.pipelines.model.training import LOSS, Training, last_step
from runlake.pipelines.model.vocabulary import is_schedule_or_progress
from runlake.pipelines.normalize.siblings.ranks import as_rank, repeats

Trainings = list[LinkedRun]
"""The trainings of one file, oldest first."""


def paired_parts(files: Sequence[Trainings]) -> Iterator[tuple[LinkedRun, LinkedRun]]:
    """Pair each training of the leading file with the training in each sibling file that may be a part of it.

    Parts are files with different metrics of one training, such as `train.csv` and `val.csv`, or one file for each
    process rank. The leading file gives the run its step axis.
    """
    lead, *others = sorted(_without_rivals(files), key=_precedence) or files[:1]
    for part in others:
        yield from _paired(lead, part)


def as_part_of(run: LinkedRun, part: LinkedRun) -> Training | None:
    """Return the training of `part` on the run's axis, with its process rank in its metric names if it has one.

    `part` comes from a sibling file, such as `val.csv` beside `train.csv`. Return None if its steps, times or values
    show that it is not a part of `run`.
    """
    whole, rank = run.training, part_name(part).rank
    training = in_unit_of(whole, part.training)
    if training is None or not _is_contemporary(whole, training, is_rank=bool(rank)):
        return None
    training = as_rank(training, rank, whole) if rank else training
    shared = training.curves.keys() & whole.curves.keys()
    return training if all(repeats(training.curves[name], whole.curves[name]) for name in shared) else None


def add_part(run: Training, part: Training) -> Training:
    metadata = part.metadata.updated(run.metadata)
    metadata.last_step = max(run.metadata.last_step or 0, last_step(part.curves))
    return replace(
        run,
        curves=part.curves | run.curves,
        replaced=part.replaced | run.replaced,
        metadata=metadata,
        params=part.params | run.params,
        checkpoints=[*run.checkpoints, *part.checkpoints],
    )


def part_name(run: LinkedRun) -> PartName:
    return read_part_name(run.row.files[0])


def why_parts(run: LinkedRun, part: LinkedRun) -> str:
    names = part_name(run), part_name(part)
    if names[1].rank:
        return "their names differ only in the rank of the process that wrote them"
    if any(name.is_stream for name in names):
        return "they are the two output streams of one job, and they share an axis but no metric"
    return "they lie side by side, and they share an axis but no metric"


def _without_rivals(files: Sequence[Trainings]) -> list[Trainings]:
    """Drop the files that share a metric with another file.

    Such files are separate trainings, and nothing says to which of them the remaining files belong.
    """
    ranks = [part_name(runs[0]).rank for runs in files]
    # Ranks count from 0, unlike those of a sweep over LoRA's rank.
    ranked = [(runs, rank or 0) for runs, rank in zip(files, ranks, strict=True) if rank is None or 0 in ranks]
    held = [
        {(name, rank) for run in runs for name in run.training.curves if not is_schedule_or_progress(name.metric)}
        for runs, rank in ranked
    ]
    holders = Counter(name for names in held for name in names)
    return [runs for (runs, _), names in zip(ranked, held, strict=True) if all(holders[name] == 1 for name in names)]


def _precedence(runs: Trainings) -> tuple[int, bool, bool, bool, int, str]:
    """Return a sort key that puts first the file that should give the run its step axis."""
    training = runs[-1].training
    trains = any(name.split == "train" for name in training.curves)
    rank, path = part_name(runs[0]).rank or 0, runs[0].row.files[0]
    longest = max(map(len, training.curves.values()), default=0)
    return rank, not trains, training.step_unit != "step", LOSS not in training.curves, -longest, path


def _paired(lead: Trainings, part: Trainings) -> list[tuple[LinkedRun, LinkedRun]]:
    """Pair the trainings of two files in order.

    One that stopped early may be missing from either file. `lead` is the file that gives the step axis, such as
    `train.csv`, and `part` a sibling, such as `val.csv`.
    """
    if len(lead) != len(part):
        ours, theirs = (np.array([_began(run) for run in each]) for each in (lead, part))
        # Each part belongs to the training that was under way when it began.
        at = np.searchsorted(ours, theirs + thresholds.CLOCK_SKEW_S, side="right") - 1
        if np.isfinite([*ours, *theirs]).all() and rises(ours) and rises(at) and at[0] >= 0:
            return [(lead[index], run) for index, run in zip(at, part, strict=True)]
    count = min(len(lead), len(part))

    def likeliest(runs: Trainings, others: Trainings) -> Trainings:
        # Prefer the trainings written no later than the other file. A newer training has no part there yet.
        written = others[-1].latest[0].written + SAME_MOMENT_S
        kept = set(sorted(runs, key=lambda run: (run.latest[0].written > written, -run.last_step))[:count])
        return [run for run in runs if run in kept]

    return list(zip(likeliest(lead, part), likeliest(part, lead), strict=True))


def _began(run: LinkedRun) -> float:
    """Return the time of the first point, or NaN if the log has no clock."""
    return float(np.fmin.reduce([curve.wall_time[0] for curve in run.training.curves.values()], initial=np.nan))


def _is_contemporary(run: Training, part: Training, is_rank: bool) -> bool:
    """Return whether the times and steps of `part` fit `run`, rather than another training in the same folder.

    `part` comes from a sibling file. `is_rank` says that another process of the job wrote it, so it cannot begin long
    after `run` ended.
    """
    ours, theirs = (max(each.curves.values(), key=len) for each in (run, part))
    if theirs.wall_time[-1] < ours.wall_time[0] - thresholds.PART_LEAD_S or (
        is_rank and theirs.wall_time[0] > ours.wall_time[-1] + thresholds.PART_LEAD_S
    ):
        return False
    interval = int(theirs.step[-1]) // len(theirs) + 1
    return run.step_unit == "row" or last_step(part.curves) <= thresholds.PART_REACH * (
        last_step(run.curves) + interval
    )
