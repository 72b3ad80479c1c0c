"""Which of a machine's GPUs were a run's, and how busy they were.

A tracker samples every GPU of its machine, including those of other jobs. Only W&B says on which it saw the run's
process, and under a launcher that is one rank's GPU alone.
"""

from typing import NamedTuple

import numpy as np

from runlake.pipelines.checks.totals import without_pauses
from runlake.pipelines.model.arrays import Floats, Ints, Mask
from runlake.pipelines.model.provenance import Provenance
from runlake.pipelines.model.system_metrics import Gauge, Samples, SystemMetrics

UTILIZATION = "gpu_utilization_percent"

_MOMENTS = 500
_HELD_MEMORY_PERCENT = 3.0
"""The driver of a free GPU takes up to about 2% of its memory."""
_HELD_UTILIZATION_PERCENT = 10.0
_ALIKE = 1.5
"""The GPUs of one training hold about equally much, within this factor."""


class GpuUse(NamedTuple):
    gpus: int | None
    """How many GPUs the run had on the sampled machines. 0 if all were free, and None if that is uncertain."""
    utilization: float
    """The mean of those GPUs in percent. If they are not known, the mean of the busiest GPU at each moment."""
    seconds: float
    """For how long they were sampled."""


def gpu_use(metrics: SystemMetrics) -> GpuUse | None:
    """Estimate from the system metrics how many GPUs the run used and how busy they were, or None without samples."""
    gpus = sorted(gauge for gauge in metrics if gauge.metric == UTILIZATION)
    if not gpus:
        return None
    times = np.unique(np.concatenate([metrics[gpu].time for gpu in gpus]))
    moments = times[np.unique(np.linspace(0, len(times) - 1, _MOMENTS).astype(np.int64))]

    def at_moments(metric: str) -> Floats:
        """Give a row for each GPU, and a column for each moment."""
        return np.array([_at(metrics.get(gpu._replace(metric=metric)), moments, metrics[gpu]) for gpu in gpus])

    busy, memory, claimed = at_moments(UTILIZATION), at_moments("gpu_memory_percent"), at_moments("gpu_in_use") > 0
    held = claimed | (memory >= _HELD_MEMORY_PERCENT) | (busy >= _HELD_UTILIZATION_PERCENT)
    own, is_certain = _own_gpus(held, claimed, memory)
    in_use, seconds = held.any(axis=0), _seconds(times)
    judged = is_certain & own.any(axis=0)
    if 2 * judged.sum() > in_use.sum():
        return GpuUse(int(np.sort(own.sum(axis=0)[judged])[judged.sum() // 2]), _mean(busy, own, judged), seconds)
    return GpuUse(None if in_use.any() else 0, float(busy.max(axis=0).mean()), seconds)


def devices_of(metrics: SystemMetrics, provenance: Provenance) -> int | None:
    """Count a run's devices from its launcher's record and its samples, for when its params do not say.

    Return None if neither tells.
    """
    if (provenance.processes or 0) > 1:
        return provenance.processes
    if (use := gpu_use(metrics)) is None:
        return provenance.processes if (provenance.nodes or 1) == 1 else None
    sampled_nodes = len({gauge.node for gauge in metrics if gauge.metric == UTILIZATION})
    return use.gpus * ((provenance.nodes or 1) if sampled_nodes == 1 else 1) if use.gpus else None


def sampled_seconds(metrics: SystemMetrics) -> float | None:
    """Return for how long the machine was sampled, without the pauses between attempts. Return None if unknown."""
    longest: Gauge | None = max(sorted(metrics), key=lambda gauge: len(metrics[gauge].time), default=None)
    return None if longest is None else _seconds(metrics[longest].time) or None


def _own_gpus(held: Mask, claimed: Mask, memory: Floats) -> tuple[Mask, Mask]:
    """Return a mask of the run's GPUs by GPU and moment, and a mask of the moments at which that is certain.

    `held` marks the GPUs that any process used, and `claimed` those on which W&B saw the run's process.
    """
    if claimed.any():
        # A GPU that holds as much as the run's own may be another rank's, or another job's of the same sweep.
        level = np.where(claimed, memory, 0).max(axis=0)
        is_alike = (memory * _ALIKE >= level) & (memory <= level * _ALIKE)
        return claimed, ~(held & ~claimed & is_alike).any(axis=0)
    return held, np.where(held, memory, 0).max(axis=0) <= np.where(held, memory, np.inf).min(axis=0) * _ALIKE


def _mean(busy: Floats, own: Mask, judged: Mask) -> float:
    """Average the utilization `busy` of the run's `own` GPUs.

    Both have a row for each GPU and a column for each moment. `judged` marks the moments at which the run's GPUs are
    known. At the others, take the busiest GPU.
    """
    of_own = (busy * own).sum(axis=0) / np.maximum(own.sum(axis=0), 1)
    return float(np.where(judged, of_own, busy.max(axis=0)).mean())


def _at(samples: Samples | None, moments: Ints, utilization: Samples) -> Floats:
    """Give the nearest sample's value at each moment, or 0 if none was taken within one sampling interval.

    The interval is that of `utilization`, the same GPU's utilization samples.
    """
    if samples is None:
        return np.zeros(len(moments))
    interval = np.median(np.diff(utilization.time)) if len(utilization.time) > 1 else 1e6
    nearest = np.rint(np.interp(moments, samples.time, np.arange(len(samples.time)))).astype(np.int64)
    return np.where(np.abs(samples.time[nearest] - moments) < 0.75 * interval, samples.value[nearest], 0)


def _seconds(times: Ints) -> float:
    gaps = np.diff(times) / 1e6
    return float(gaps[without_pauses(gaps)].sum()) if len(gaps) else 0.0
