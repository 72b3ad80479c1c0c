"""Cut the changed run folders into batches for the workers. A batch is small: points never leave a worker."""

import bisect
import itertools
import math
from dataclasses import dataclass, field

from runlake.pipelines.model.listing import Listed, Scope
from runlake.pipelines.model.rows import FileRow, RunRow
from runlake.pipelines.settings import Settings
from runlake.warehouse.storage.manifest import Snapshot

# Work is counted in bytes of log. These set a worker's memory, and how much a crash can lose.
BATCH_WORK = 48 << 20
_FILE_WORK = 16 << 10
_POINT_WORK = 24
_REPEATED_HISTORY = 3
"""Checkpoints repeat one history, so the size of their logs is divided by this."""
_COMPRESSION = 10
MIN_PARALLEL_WORK = 6 << 20
_LAST_ROUND = (0.7, 0.3)
"""The last of several rounds of batches is cut into these shares, so that no worker waits long for another."""


@dataclass
class RunFolder:
    """Files that are read together, with all that the warehouse knows of them."""

    scope: Scope
    listed: list[Listed]
    known: dict[str, FileRow]
    """By path."""
    gone: list[str]
    """The known files that the listing should have shown, and did not."""
    segments: list[RunRow]
    saved: list[Listed] | None = None
    """The unopened files of the checkpoints beside these. None if their folder was not listed."""

    path: str = ""
    composed: list[RunRow] = field(default_factory=list)
    """The stored runs that are composed from these segments."""

    @staticmethod
    def to_check(run: RunRow, segments: list[RunRow]) -> "RunFolder":
        """Make a `RunFolder` that checks a stored run again from its stored points, without reading any file.

        `segments` are those that `run` is made of.
        """
        return RunFolder(Scope.of_root(run.root), [], {}, [], segments, composed=[run] if run.merged_into else [])

    @property
    def is_only_checked(self) -> bool:
        return not self.listed and not self.gone

    @property
    def unseen(self) -> set[str]:
        """The known files that lie outside this load's paths, and so may well still exist."""
        present = {path for path, row in self.known.items() if row.status != "missing"}
        return present - {*self.gone, *(each.path for each in self.listed)}


@dataclass
class Batch:
    snapshot: Snapshot
    settings: Settings
    first_revision: int
    folders: list[RunFolder]
    detached: frozenset[str] = frozenset()
    """The ids of the segments whose logs this load has found to be gone. They may turn up in a new folder."""
    own_process: bool = False
    """Whether it must run in a worker process however small it is, because it has killed one before."""
    started_at: int = 0
    """When the load began, in microseconds."""
    number: int = 0
    """Its position among the batches of the load, from 0."""
    checked_by: str = ""
    """A hash of the checks and settings that its runs are to be checked with."""
    reads_logs: bool = True
    """False for a change that only edits stored runs, such as `runlake merge`."""


def estimated_work(folder: RunFolder) -> float:
    return (
        sum(map(_bytes_to_read, folder.listed))
        + _FILE_WORK * len(folder.listed)
        + _POINT_WORK * sum(run.points for run in folder.segments)
    )


def _bytes_to_read(listed: Listed) -> float:
    size = listed.size * (_COMPRESSION if listed.path.endswith(".gz") else 1)
    return size / (_REPEATED_HISTORY if "/checkpoint-" in listed.path else 1)


def into_batches(folders: list[RunFolder], workers: int) -> list[list[RunFolder]]:
    """Divide the folders, in order, into batches whose number and sizes keep all `workers` busy until the end."""
    works = [min(estimated_work(folder), BATCH_WORK) for folder in folders]
    total = sum(works)
    count = max(1, math.ceil(total / BATCH_WORK))
    if total >= MIN_PARALLEL_WORK:
        count = math.ceil(count / workers) * workers
    shares = [1.0] * count
    if 1 < workers < count:
        shares[-workers:] = [share for share in _LAST_ROUND for _ in range(workers)]
    ends = list(itertools.accumulate(shares[:-1]))
    batches: list[list[RunFolder]] = [[] for _ in shares]
    done = 0.0
    for folder, size in zip(folders, works, strict=True):
        batches[bisect.bisect(ends, (done + size / 2) / (total or 1) * count)].append(folder)
        done += size
    return [batch for batch in batches if batch]
