"""Run folders through a runner in batches, so that no one file, folder or run stops the others.

A stage catches what it can blame on one file. Anything else fails a whole batch: a fault in runlake, a lack of
memory, a worker that is killed. That batch is run again alone and then in halves, until the culprit is found.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from dataclasses import dataclass, replace

from runlake.errors import RunlakeError, TransientError
from runlake.pipelines.discover.batches import Batch, RunFolder, into_batches
from runlake.pipelines.extract.registry import FORMATS
from runlake.pipelines.load.outcome import Outcome
from runlake.pipelines.model.layout import is_within, without_rotation
from runlake.pipelines.model.listing import Listed

MAX_CULPRITS = 50
"""After this many failing files the fault is taken to be general, and a failed batch is quarantined whole."""

BatchResult = Outcome | BaseException
Runner = Callable[[Sequence[Batch], int], Iterable[tuple[Batch, BatchResult]]]
"""Runs each batch once, on the given number of workers. A batch whose worker died has a `BrokenExecutor` as result."""


@dataclass
class Retries:
    runner: Runner
    new_batch: Callable[[list[RunFolder]], Batch]
    """Builds a new batch for each attempt, since each needs its own revision numbers."""
    _culprits: int = 0
    _has_killed_a_worker: bool = False

    def process(self, folders: list[RunFolder], workers: int) -> Iterator[Outcome]:
        """Load the folders in batches, and yield each outcome when it is ready. Failed batches are retried at the end.

        A `RunlakeError` is raised and ends the load: at once, or for a `TransientError` if the retry fails too.
        """
        failed = []
        for batch, result in self.runner([self.new_batch(each) for each in into_batches(folders, workers)], workers):
            if isinstance(result, Outcome):
                yield result
            elif isinstance(result, RunlakeError) and not isinstance(result, TransientError):
                raise result
            else:
                failed.append(batch.folders)
                self._has_killed_a_worker |= isinstance(result, BrokenExecutor)
        for each in failed:
            yield from self._retry(each)

    def _retry(self, folders: list[RunFolder]) -> Iterator[Outcome]:
        """Run a failed batch's folders again, and bisect them if they still fail."""
        result = self._attempt(folders)
        if isinstance(result, Outcome):
            yield result
        elif self._culprits >= MAX_CULPRITS:
            yield from (self._quarantined(folder, _changed_files(folder), result) for folder in folders)
        elif len(folders) > 1:
            for half in folders[: len(folders) // 2], folders[len(folders) // 2 :]:
                yield from self._retry(half)
        else:
            yield from self._without_culprits(folders[0], result)

    def _without_culprits(self, folder: RunFolder, error: BaseException) -> Iterator[Outcome]:
        """Load the folder without the files that fail on their own.

        If that fails, quarantine all its changed files. `error` is how the whole folder failed.
        """
        culprits: dict[Listed, BaseException] = {}
        if len(folder.listed) > 1:
            # Files that each load alone may not fit in memory together.
            largest = max(folder.listed, key=lambda each: each.size)
            culprits = dict(self._failing_files(folder, folder.listed)) or {largest: error}
        rest = _without_files(folder, {listed.path for listed in culprits})
        result = self._attempt([rest]) if culprits and rest.listed else Outcome(folders=1)
        if culprits and isinstance(result, Outcome):
            yield result
            yield from (replace(self._quarantined(folder, [each], why), folders=0) for each, why in culprits.items())
        else:
            self._culprits += 1
            yield self._quarantined(folder, _changed_files(folder), error)

    def _failing_files(self, folder: RunFolder, files: list[Listed]) -> Iterator[tuple[Listed, BaseException]]:
        """Bisect `files` with trial loads, and yield each failing file with its error. No trial is committed."""
        for half in files[: len(files) // 2], files[len(files) // 2 :]:
            paths = {each.path for each in half}
            runs = [run for run in folder.segments if run.files[0] in paths]
            result = self._attempt([RunFolder(folder.scope, half, {}, [], runs)])
            if isinstance(result, Outcome):
                continue
            if len(half) > 1 and self._culprits < MAX_CULPRITS:
                yield from self._failing_files(folder, half)
            else:
                self._culprits += 1
                yield from ((each, result) for each in half)

    def _attempt(self, folders: list[RunFolder]) -> BatchResult:
        [(_, result)] = self.runner([replace(self.new_batch(folders), own_process=self._has_killed_a_worker)], 1)
        if isinstance(result, RunlakeError):
            raise result
        return result

    def _quarantined(self, folder: RunFolder, listed: list[Listed], error: BaseException) -> Outcome:
        """Return an outcome that quarantines the `listed` files for `error`.

        With no files, it warns about the folder's runs.
        """
        from runlake.pipelines.extract.file import File
        from runlake.pipelines.extract.read import quarantine, reason_for
        from runlake.pipelines.load.tables import Tables

        files = [File(each, known=folder.known.get(each.path)) for each in listed]
        quarantine(files, error)
        tables = Tables(self.new_batch([folder]))
        tables.add_files(replace(folder, gone=[]), files)
        if not files:
            tables.outcome.warnings = [
                f"The run {run.run} was not updated, because {reason_for(error)}" for run in folder.segments
            ]
        return tables.outcome


def _changed_files(folder: RunFolder) -> list[Listed]:
    """Return the folder's new and changed files, or all its files if none has changed."""
    known = {path: row.signature for path, row in folder.known.items()}
    return [each for each in folder.listed if known.get(each.path) != each.signature] or folder.listed


def _without_files(folder: RunFolder, culprits: set[str]) -> RunFolder:
    """Return the folder without the files `culprits` and the stored runs that they belong to.

    Those runs stay unchanged. Their other logs, including new ones, are also left out until the next load.
    """
    affected = [run for run in folder.segments if not culprits.isdisjoint(run.files)]
    waiting = culprits | {path for run in affected for path in run.files if FORMATS.sidecar_for(path) is None}
    log_dirs = {run.log_dir for run in affected}
    waiting |= {
        each.path for each in folder.listed if any(is_within(without_rotation(each.path), dir) for dir in log_dirs)
    }
    return replace(
        folder,
        listed=[each for each in folder.listed if each.path not in waiting],
        gone=[path for path in folder.gone if path not in waiting],
        segments=[run for run in folder.segments if culprits.isdisjoint(run.files)],
    )
