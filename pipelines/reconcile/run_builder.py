"""Builds one run from its stored history, and the logged runs that were found to belong to it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from runlake.pipelines.extract.file import File
from runlake.pipelines.extract.registry import FORMATS
from runlake.pipelines.model.rows import SourceKey
from runlake.pipelines.model.training import RunMetadata, Training
from runlake.pipelines.normalize.logged_run import SAME_MOMENT_S, LoggedRun
from runlake.pipelines.reconcile import points
from runlake.pipelines.reconcile.coverage import Coverage
from runlake.pipelines.reconcile.evidence.alignment import align
from runlake.pipelines.reconcile.evidence.attempts import overlap
from runlake.pipelines.reconcile.history import StoredRun
from runlake.pipelines.reconcile.joining import join
from runlake.pipelines.reconcile.resume_merge import merge_resume


@dataclass(eq=False)
class RunBuilder:
    source_key: SourceKey
    coverage: Coverage
    stored: StoredRun | None = None
    superseded: bool = False
    logged_runs: list[LoggedRun] = field(default_factory=list)
    """Those of its main logger, oldest first."""
    joined: list[tuple[LoggedRun, Training]] = field(default_factory=list)
    """Those of other loggers, each with its points on the run's axis."""
    joins: list[str] = field(default_factory=list)
    """Why each of those was added."""
    sidecars: list[File] = field(default_factory=list)
    is_overwritten: bool = False
    """Whether its log has turned out to be the start of another training, so that all its stored points must stay."""

    def add(self, logged: LoggedRun, order: Mapping[LoggedRun, int]) -> None:
        self.source_key = logged.source_key
        self.logged_runs = sorted([*self.logged_runs, logged], key=order.__getitem__)
        self.__dict__.pop("main", None)

    @property
    def files(self) -> list[File]:
        """The files now on disk that it comes from, the main one first."""
        logged_runs = [*reversed(self.logged_runs), *(logged for logged, _ in self.joined)]
        return list(dict.fromkeys([*(file for logged in logged_runs for file in logged.files), *self.sidecars]))

    @property
    def written(self) -> float:
        times = [logged.written for logged in (*self.logged_runs, *(logged for logged, _ in self.joined))]
        return max([*times, self.stored.written] if self.stored else times)

    def came_from(self, logged: LoggedRun) -> bool:
        return self.stored is not None and any(file.path in self.stored.digests for file in logged.files)

    @cached_property
    def main(self) -> Training:
        """The run as its main logger recorded it, as far as is known yet."""
        if self.stored is None:
            return self._fold([logged.training for logged in self.logged_runs])
        before = _of_format(self.stored.training, self.source_key.format, keep_metadata=True)
        if not self.logged_runs:
            return before
        behind = [logged for logged in self.logged_runs if self._was_abandoned(logged, before)]
        ahead = [logged for logged in self.logged_runs if logged not in behind]
        kept = _of_format(self.kept(), self.source_key.format)
        return self._fold([*(logged.training for logged in behind), kept, *(logged.training for logged in ahead)])

    def kept(self) -> Training:
        """The stored history that only the warehouse has: all but the points whose bytes were read again."""
        assert self.stored is not None
        if self.is_overwritten:
            return self.stored.training
        paths = [*self.stored.digests, *(file.path for file in self.files)]
        covered = {digest for path in paths for digest in self.coverage.covered.get(path, ())}
        training = self.stored.training
        curves, replaced = (
            points.from_origins(each, lambda origin: origin.source not in covered)
            for each in (training.curves, training.replaced)
        )
        return replace(training, curves=curves, replaced=replaced)

    def build(self) -> Training:
        """The whole run."""
        if self.stored is None:
            run, kept = self.main, None
        else:
            kept = self.kept()
            run = self.main if self.logged_runs else _of_format(kept, self.source_key.format, keep_metadata=True)
        for _, other in self.joined:
            run = join(run, other)
        return run if kept is None else self._with_history_of_other_loggers(run, kept)

    def _with_history_of_other_loggers(self, run: Training, kept: Training) -> Training:
        assert self.stored is not None
        curves = (*kept.curves.values(), *kept.replaced.values())
        formats = {origin.format for curve in curves for origin in curve.origins} - {self.source_key.format}
        for format in sorted(formats, key=lambda name: (FORMATS[name].priority, name)):
            other = _of_format(kept, format)
            # These points are on the run's axis already, unless the run has just changed its main logger.
            aligned = align(run, other) if self.source_key.format != kept.format else None
            run = join(run, aligned.training if aligned and not aligned.unplaced else other)
        read = self.coverage.covered
        if any(digest not in read.get(path, ()) for path, digest in self.stored.digests.items()):
            run = replace(run, curves=points.with_axes_from(run.curves, self.stored.training.curves, points.roughly))
        return run

    def _was_abandoned(self, logged: LoggedRun, before: Training) -> bool:
        """Whether the logged run is a branch that the stored run had already resumed away from."""
        assert self.stored is not None
        is_old = not self.coverage.is_new(logged) or (
            logged.written < self.stored.written - SAME_MOMENT_S and not self.came_from(logged)
        )
        if not (logged.cumulative and is_old):
            return False
        return overlap(replace(before, replaced={}), logged.training, whole_histories=True).conflict is not None

    def _fold(self, trainings: list[Training]) -> Training:
        run = trainings[0]
        for later in trainings[1:]:
            run = merge_resume(run, later, whole_histories=self.logged_runs[0].cumulative)
        return run


def _of_format(training: Training, format: str, keep_metadata: bool = False) -> Training:
    curves, replaced = (
        points.from_origins(each, lambda origin: origin.format == format)
        for each in (training.curves, training.replaced)
    )
    # If all points were read again, so was the metadata, and the stored copy must not override it.
    metadata = training.metadata if curves or keep_metadata else RunMetadata(started_at=training.metadata.started_at)
    return replace(training, format=format, curves=curves, replaced=replaced, metadata=metadata)
