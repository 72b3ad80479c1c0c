"""Decide which run each logged run of a run folder belongs to."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain, islice

from runlake.pipelines.model.rows import SourceKey
from runlake.pipelines.model.training import first_step
from runlake.pipelines.normalize.logged_run import SAME_MOMENT_S, LoggedRun, oldest_first
from runlake.pipelines.reconcile import loggers, moves
from runlake.pipelines.reconcile.coverage import Coverage
from runlake.pipelines.reconcile.evidence import attempts
from runlake.pipelines.reconcile.evidence.twins import priority
from runlake.pipelines.reconcile.forgotten import Forgotten
from runlake.pipelines.reconcile.history import StoredRun
from runlake.pipelines.reconcile.run_builder import RunBuilder
from runlake.pipelines.reconcile.run_index import MAX_TRIED, RunIndex


def match(
    logged_runs: Sequence[LoggedRun], stored: Sequence[StoredRun], coverage: Coverage, moved_runs: moves.MovedRuns
) -> list[RunBuilder]:
    """The folder's runs. Those with one source key come oldest first."""
    by_format: defaultdict[str, defaultdict[SourceKey, list[LoggedRun]]] = defaultdict(lambda: defaultdict(list))
    for logged in logged_runs:
        by_format[logged.source_key.format][logged.source_key].append(logged)
    matcher = _Matcher(stored, coverage, moved_runs)
    for format in sorted(by_format, key=priority):
        by_source = by_format[format]
        matcher.assign({source_key: oldest_first(by_source[source_key]) for source_key in sorted(by_source)})
    return matcher.index.builders()


class _Matcher:
    def __init__(self, stored: Sequence[StoredRun], coverage: Coverage, moved_runs: moves.MovedRuns) -> None:
        self._coverage, self._moved_runs = coverage, moved_runs
        self._known = {run.row.run_id for run in stored}
        self.index = RunIndex([run for run in stored if not run.row.forgotten], coverage)
        self._forgotten = Forgotten([run for run in stored if run.row.forgotten], coverage, self.index)
        self._assigned: dict[LoggedRun, RunBuilder] = {}
        self._by_source: dict[SourceKey, list[LoggedRun]] = {}
        """The logged runs of the current format, except those that joined the run of a logger with higher priority."""

    def assign(self, by_source: dict[SourceKey, list[LoggedRun]]) -> None:
        """Give each logged run of one format its run."""
        currents, overwritten, self._by_source = {}, [], {}
        for source_key, logged_runs in by_source.items():
            self.index.expect(logged_runs)
            currents[source_key] = next(
                (each for each in self.index.of_source(source_key) if not each.superseded), None
            )
            self._by_source[source_key] = [
                logged for logged in logged_runs if not loggers.join_better_logger(logged, self.index)
            ]
            if logged_runs[-1] not in self._by_source[source_key]:
                overwritten.append(source_key)
        # Matches by equal points are the surest, so they go first and no weaker match can take their run.
        for logged_runs in self._by_source.values():
            self._assign_by_points(logged_runs)
        for source_key, logged_runs in self._by_source.items():
            self._assign_rest(logged_runs, currents[source_key])
        for source_key, logged_runs in self._by_source.items():
            self._supersede(source_key, logged_runs, currents[source_key])
        # The last training in these places became part of a better logger's run, and still supersedes the others.
        for source_key in overwritten:
            for builder in self.index.of_source(source_key):
                builder.superseded = True

    def _assign_by_points(self, logged_runs: list[LoggedRun]) -> None:
        for logged in logged_runs:
            if logged not in self._assigned and logged.training.curves and (builder := self._same_points(logged)):
                self._assigned[logged] = self.index.add(logged, builder)

    def _assign_rest(self, logged_runs: list[LoggedRun], previous: RunBuilder | None) -> None:
        forgotten = []
        for logged in sorted(logged_runs, key=lambda logged: not logged.training.curves):
            if logged not in self._assigned:
                if self._forgotten.holds(logged):
                    forgotten.append(logged)
                else:
                    self._assigned[logged] = self.index.add(logged, self._find(logged, previous))
            previous = self._assigned.get(logged, previous)
        # If a forgotten run has grown, it comes back whole: its earlier files are added too.
        self._assign_by_points(forgotten)

    def _find(self, logged: LoggedRun, previous: RunBuilder | None) -> RunBuilder:
        return (
            self._same_points(logged)
            or self._same_bytes(logged)
            or (previous if previous and _resumes(previous, logged) else None)
            or loggers.of_lesser_logger(logged, self.index)
            or self._moved_within_folder(logged)
            or self._moved_from_elsewhere(logged)
            or RunBuilder(logged.source_key, self._coverage)
        )

    def _same_points(self, logged: LoggedRun) -> RunBuilder | None:
        builders = self.index.of_source(logged.source_key)
        if not builders:
            return None
        if logged.cumulative:
            same = [each for each in reversed(builders) if attempts.same_history(each.main, logged.training)]
            # Prefer a run that this history extends to one that it branches from.
            return min(same, key=lambda each: not attempts.overlap(each.main, logged.training).agrees, default=None)
        alike = self.index.starting_like(logged) if len(builders) > 1 else []
        if logged is self._by_source[logged.source_key][-1]:
            alike = alike[::-1]  # Reruns begin alike. The last logged run most likely matches the last of them.
        candidates = (each for each in chain(alike, builders[-MAX_TRIED:]) if each.source_key == logged.source_key)
        free = islice((each for each in candidates if not _is_told_apart(each, logged)), 2 * MAX_TRIED)
        return next((each for each in free if attempts.repeats(each.main, logged.training)), None)

    def _same_bytes(self, logged: LoggedRun) -> RunBuilder | None:
        """A run that came from the same bytes but has other points: a setting changed, or its last line was cut."""
        for builder in self._read_before(logged):
            if self._coverage.is_new(logged) and _was_overwritten(builder, logged):
                builder.is_overwritten = True
            else:
                return builder
        return None

    def _read_before(self, logged: LoggedRun) -> Iterator[RunBuilder]:
        """The unassigned stored runs that came from the same bytes. A group column may have appeared since."""
        for part in dict.fromkeys((logged.source_key.part, "")):
            for file in logged.files:
                for builder in self.index.read_from(file.path, part):
                    if (
                        builder.logged_runs
                        or not builder.stored
                        or builder.source_key.format != logged.source_key.format
                    ):
                        continue
                    is_free = builder.source_key == logged.source_key or builder.source_key not in self._by_source
                    if is_free and self._coverage.covers(builder.stored, file.path):
                        yield builder

    def _moved_within_folder(self, logged: LoggedRun) -> RunBuilder | None:
        left = [
            (moves.move_rank(each.stored.row, logged), each)
            for each in self.index.starting_like(logged)
            if each.stored
            and not each.logged_runs
            and each.source_key != logged.source_key
            and self._may_have_left(each.stored)
        ]
        for _, builder in sorted(left, key=lambda pair: pair[0])[:MAX_TRIED]:
            unassigned = (each for each in self._by_source.get(builder.source_key, ()) if each not in self._assigned)
            if moves.has_moved(builder, logged) and not moves.goes_on_in(builder.main, unassigned):
                return builder
        return None

    def _may_have_left(self, run: StoredRun) -> bool:
        main = run.row.files[0]
        return main not in self._coverage.unread and not self._coverage.covers(run, main)

    def _moved_from_elsewhere(self, logged: LoggedRun) -> RunBuilder | None:
        for run in self._moved_runs.like(logged):
            builder = RunBuilder(run.source_key, self._coverage, run, run.row.superseded)
            if run.row.run_id not in self._known and moves.has_moved(builder, logged):
                self._moved_runs.take(run)
                return builder
        return None

    def _supersede(self, source_key: SourceKey, logged_runs: list[LoggedRun], current: RunBuilder | None) -> None:
        """Mark all runs of this source key but the last written as superseded. `current` was the last before."""
        assigned = [(logged, self._assigned[logged]) for logged in reversed(logged_runs) if logged in self._assigned]
        written = {logged.series for logged, builder in assigned if self._coverage.is_new(logged) or not builder.stored}
        latest = next((builder for logged, builder in assigned if logged.series in written), None)
        if latest is None:
            return
        if current and current.source_key == source_key and _was_copied_in(latest, current):
            latest = current
        for builder in self.index.of_source(source_key):
            builder.superseded = builder is not latest


def _is_told_apart(builder: RunBuilder, logged: LoggedRun) -> bool:
    """Whether the run already has a logged run from the same log, which normalizing found to be another training."""
    return any(each.series is logged.series for each in builder.logged_runs)


def _resumes(builder: RunBuilder, logged: LoggedRun) -> bool:
    if logged.cumulative or builder.source_key != logged.source_key:
        return False
    if _is_told_apart(builder, logged) and not (builder.stored and builder.kept().curves):
        return False
    return attempts.resumes(builder.main, logged.training)


def _was_overwritten(builder: RunBuilder, logged: LoggedRun) -> bool:
    """Whether a log that began as the run did has grown into another training, as a rerun with the same seed does."""
    from_the_start = first_step(logged.training.curves) <= first_step(builder.main.curves)
    return from_the_start and attempts.overlap(builder.kept(), logged.training).conflict is not None


def _was_copied_in(builder: RunBuilder, current: RunBuilder) -> bool:
    """Whether `builder` is an older training that was copied into the folder of `current`, and does not replace it."""
    has_moved_in = builder.stored is not None and builder.stored.source_key != builder.source_key
    if any(map(current.came_from, builder.logged_runs)) or (has_moved_in and not current.logged_runs):
        return False
    return builder.written < current.written - SAME_MOMENT_S
