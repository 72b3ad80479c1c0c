"""Reconcile one run folder: from its logged runs and stored history to whole runs."""

import re
from collections.abc import Collection, Sequence
from copy import copy
from typing import NamedTuple

from runlake.pipelines.discover.batches import RunFolder
from runlake.pipelines.extract.file import File
from runlake.pipelines.extract.registry import FORMATS
from runlake.pipelines.model import layout
from runlake.pipelines.model.formats import DATABASES
from runlake.pipelines.model.listing import Scope
from runlake.pipelines.model.rows import RunRow, microseconds
from runlake.pipelines.model.training import Training
from runlake.pipelines.normalize.logged_run import LoggedRun, Sidecar
from runlake.pipelines.reconcile.checkpoints import update_checkpoints
from runlake.pipelines.reconcile.coverage import coverage_of, keep_steps
from runlake.pipelines.reconcile.growth import Growth, growth_of
from runlake.pipelines.reconcile.history import StoredRun
from runlake.pipelines.reconcile.job_outputs import apply_job_outputs
from runlake.pipelines.reconcile.matching import match
from runlake.pipelines.reconcile.moves import MovedRuns
from runlake.pipelines.reconcile.run_builder import RunBuilder
from runlake.pipelines.reconcile.sidecars import assign_sidecars, with_own_params, with_sidecars


class Run(NamedTuple):
    row: RunRow
    """A new run has no `run_id` until the committer gives it one."""
    training: Training
    growth: Growth | None = None
    """What it has gained, if the points that `row` has stored are all still as they were."""

    @staticmethod
    def since(stored: StoredRun | None, row: RunRow, training: Training) -> "Run":
        return Run(row, training, growth_of(stored.training, training) if stored and row.content else None)


def reconcile_folder(
    folder: RunFolder,
    files: Sequence[File],
    logged_runs: Sequence[LoggedRun],
    sidecars: Sequence[Sidecar],
    stored: Sequence[StoredRun],
    moved_runs: MovedRuns,
) -> tuple[list[Run], list[str]]:
    """The folder's runs, and the ids of the stored runs whose every point now belongs to another."""
    unseen = folder.unseen
    coverage = coverage_of(files, logged_runs, sidecars, stored, unseen)
    keep_steps(logged_runs, stored, coverage)
    builders = match(logged_runs, stored, coverage, moved_runs)
    trainings = {
        builder: with_own_params(builder, with_sidecars(builder.build(), own), own)
        for builder, own in assign_sidecars(sidecars, builders).items()
    }
    update_checkpoints(trainings, folder)
    errors = apply_job_outputs(trainings, files)
    _mark_sidecars(sidecars, builders)

    joined = {logged.source_key for builder in builders for logged, _ in builder.joined}
    runs, absorbed = [], []
    for builder, training in trainings.items():
        if builder.stored and _is_absorbed(builder, training, has_joined=builder.source_key in joined):
            absorbed.append(builder.stored.row.run_id)
        else:
            runs.append(Run.since(builder.stored, _row(builder, folder.scope, unseen), training))
            runs[-1].row.error = errors.get(builder)
    return runs, absorbed


def _mark_sidecars(sidecars: Sequence[Sidecar], builders: Sequence[RunBuilder]) -> None:
    used = {file for builder in builders for file in builder.sidecars}
    for sidecar in sidecars:
        if sidecar.file in used:
            sidecar.file.mark_loaded()
        else:
            sidecar.file.reason = "it holds settings or results, and no run's log lies beside it."


def _is_absorbed(builder: RunBuilder, run: Training, has_joined: bool) -> bool:
    """Whether all that a stored run had now belongs to another. A run without points does once its log joins."""
    assert builder.stored is not None
    has_points = any(not FORMATS[origin.format].is_sidecar for curve in run.curves.values() for origin in curve.origins)
    is_empty = not (builder.logged_runs or has_points or run.replaced)
    return is_empty and (has_joined or bool(builder.stored.training.curves))


def _row(builder: RunBuilder, scope: Scope, unseen: Collection[str]) -> RunRow:
    row, earlier = (copy(builder.stored.row), builder.stored.digests) if builder.stored else (RunRow(), {})
    if row.source_key != builder.source_key:
        # A run that has moved is always written anew: this load may already have retired its old revision.
        row.format, row.log_dir, row.part, row.content = *builder.source_key, 0
    if builder.logged_runs:
        _locate(row, builder.logged_runs[-1], scope, is_stored=builder.stored is not None)
    fresh = {file.path: file.digest for file in builder.files}
    # The main log stays first, also when only another logger's files are left.
    digests = (fresh if builder.logged_runs else {}) | earlier | fresh
    row.files, row.digests = list(digests), list(digests.values())
    row.attached = bool(builder.logged_runs or builder.joined) or (
        row.attached and not earlier.keys().isdisjoint(unseen)
    )
    row.joins = builder.joins or (None if builder.logged_runs else row.joins)
    row.superseded, row.modified_at = builder.superseded, microseconds(builder.written)
    return row


def _locate(row: RunRow, logged: LoggedRun, scope: Scope, is_stored: bool) -> None:
    # A run keeps the root that it was first seen from, whichever folder is ingested later.
    if is_stored and layout.is_within(logged.path, row.root):
        scope = Scope.of_root(row.root)
    keeps_name = is_stored and logged.path == row.path and scope.root != row.root
    row.path, row.first_entry_hash = logged.path, logged.first_entry_hash
    if not keeps_name:
        name = scope.below_root(logged.path)
        if logged.path == layout.unarchived(logged.files[0].path) or re.search(DATABASES, logged.path):
            name = name.removesuffix(layout.last(logged.path)) + layout.stem(logged.path)
        row.root, row.relative = scope.root, "/".join(filter(None, (name, logged.label)))
