"""Give each training of a log the provenance and the system metrics that were recorded with it."""

import math
from collections.abc import Sequence
from itertools import pairwise

from runlake.pipelines.extract.jobs.launch import of_owner
from runlake.pipelines.extract.log import Log
from runlake.pipelines.model import system_metrics
from runlake.pipelines.model.provenance import Provenance, merged
from runlake.pipelines.model.training import Training


def provenance_of(own: Sequence[Log], logs: Sequence[Log]) -> Provenance | None:
    """Merge the provenance of a training's `own` logs and of the `logs` without entries. The latest launch wins."""
    chosen = own if own is logs else [*(log for log in logs if not log.entries), *own]
    ordered = sorted(chosen, key=lambda log: (log.metadata.started_at or 0, log.file.path))
    facts = (each for log in ordered for each in (log.file.provenance, log.provenance) if each)
    return merged(of_owner(ordered[-1].file.listed.owner), *facts)


def add_system_metrics(trainings: Sequence[Training], logs: Sequence[Log]) -> None:
    """Give each system sample to the last training that had started by its time, or else to the first training."""
    if not trainings or not (samples := system_metrics.union(log.system_metrics for log in logs)):
        return
    ordered = sorted(trainings, key=lambda training: training.metadata.started_at or 0)
    starts = [(training.metadata.started_at or 0) * 1e6 for training in ordered[1:]]
    for training, (start, end) in zip(ordered, pairwise([0, *starts, math.inf]), strict=True):
        training.system_metrics = system_metrics.between(samples, start, end)
