"""Find the numbered files that are one log: its rotations, or the episodes of its parallel environments."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from runlake.pipelines.extract.log import Log
from runlake.pipelines.model.part_names import unnumbered
from runlake.pipelines.model.vocabulary import role

_SAME_LAUNCH_S = 60


class Pieces(NamedTuple):
    """Logs that are concatenated, and normalized as one."""

    logs: list[Log]
    why: str = "one logger wrote them for one run"
    """Why they are one log, as shown to users."""
    path: str | None = None
    """For numbered files, their common path without the numbers. `logs` is then already in order."""


def find_pieces(logs: list[Log]) -> list[Pieces]:
    """Group the numbered files that are rotations of one log, or parallel environments of one launch.

    Other numbered files are separate runs, as in a sweep, and are left out.
    """
    if len(logs) < 2:
        return []
    siblings: dict[tuple[str, str, str], list[Log]] = {}
    for log in sorted(logs, key=lambda log: log.file.path):
        if log.entries:
            siblings.setdefault((unnumbered(log.file.path), log.format.name, log.part), []).append(log)
    found = []
    for (path, _, _), numbered in siblings.items():
        if len(numbered) < 2:
            continue
        if environments := _parallel_environments([log for log in numbered if log.file.path != path]):
            found.append(Pieces(environments, "they are parallel environments that were started together", path))
        elif rotations := _ordered_rotations(numbered):
            found.append(Pieces(rotations, "they are rotations of one log: each counts on from the one before", path))
    return found


def _parallel_environments(logs: list[Log]) -> list[Log]:
    """Return the logs of the parallel environments of the latest launch, or [] if there are fewer than two.

    A launch with fewer environments leaves the extra files of an earlier launch in place.
    """
    started = {log: log.metadata.started_at for log in logs if log.counts_one_environment and log.metadata.started_at}
    latest = max(started, key=started.__getitem__, default=None)
    together = [
        log
        for log, start in started.items()
        if latest and log.params == latest.params and started[latest] - start < _SAME_LAUNCH_S
        if log.wall_time is not None and np.fmax.reduce(log.wall_time) > started[latest]
    ]
    return together if len(together) > 1 else []


def _ordered_rotations(logs: list[Log]) -> list[Log]:
    """Return the logs oldest first if each continues the counters of the one before, and otherwise [].

    The numbers in the names are not used, since loggers number their rotations in either direction.
    """
    spans = {log: (_counters(log, 0), _counters(log, -1)) for log in logs}
    logs = sorted(logs, key=spans.__getitem__)
    for (first, last), (following, _) in pairwise(map(spans.__getitem__, logs)):
        if not first or len(following) != len(first) or following < last or following == first:
            return []
    return logs


def _counters(log: Log, index: int) -> list[float]:
    """Return the log's epoch, step and batch, as far as it has them, at its first (0) or last (-1) entry."""
    columns = [column for column in log.numbers if len(column.rows)]
    counters = [
        float(column.values[index])
        for kind in ("epoch", "step", "batch")
        for column in [column for column in columns if role(column.key).kind == kind][:1]
    ]
    return counters if log.step is None else [*counters, float(log.step[index])]
