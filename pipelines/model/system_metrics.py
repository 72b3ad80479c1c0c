"""The machine statistics that a tracker sampled during a training, such as GPU use. They have times but no steps."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from runlake.pipelines.model.arrays import Floats, Ints, Mask, change_mask
from runlake.schemas.arrow import arrow_schema, ranks
from runlake.schemas.stored import SYSTEM_METRICS

WHOLE_MACHINE = -1


class Gauge(NamedTuple):
    """One measured quantity of one machine or GPU."""

    metric: str
    node: str = ""
    device: int = WHOLE_MACHINE


class Samples(NamedTuple):
    """A gauge's values in order of time, with no time twice."""

    time: Ints
    """Microseconds since 1970."""
    value: Floats

    @staticmethod
    def of(time: Ints, value: Floats) -> Samples:
        """Sort the values by their time. Of several with one time, keep the first."""
        time, first = np.unique(time, return_index=True)
        return Samples(time, value[first])

    def select(self, which: Mask | slice) -> Samples:
        return Samples(self.time[which], self.value[which])


SystemMetrics = dict[Gauge, Samples]
"""The samples by gauge. Every gauge has at least one sample."""


def union(parts: Iterable[SystemMetrics]) -> SystemMetrics:
    """Merge the samples of all `parts`. Where several have a value for one gauge and time, the first is kept."""
    pieces: dict[Gauge, list[Samples]] = {}
    for part in parts:
        for gauge, samples in part.items():
            pieces.setdefault(gauge, []).append(samples)
    return {
        gauge: own[0] if len(own) == 1 else Samples.of(*map(np.concatenate, zip(*own, strict=True)))
        for gauge, own in pieces.items()
    }


def between(metrics: SystemMetrics, start: float, end: float) -> SystemMetrics:
    """Return the samples from `start` to just before `end`, both in microseconds."""
    chosen = {gauge: each.select((start <= each.time) & (each.time < end)) for gauge, each in metrics.items()}
    return {gauge: samples for gauge, samples in chosen.items() if len(samples.time)}


def with_later(metrics: SystemMetrics, other: SystemMetrics) -> SystemMetrics:
    """Return `metrics` plus the samples of `other`, except those taken before the first sample of `metrics`."""
    start = min((int(samples.time[0]) for samples in metrics.values()), default=0)
    return union([metrics, between(other, start, np.inf)])


def to_table(runs: Mapping[int, SystemMetrics]) -> pa.Table:
    """Build the `system_metrics` table from each revision's samples, in stored order."""
    pieces = [
        (revision, *gauge, runs[revision][gauge]) for revision in sorted(runs) for gauge in sorted(runs[revision])
    ]
    *identities, samples = zip(*pieces, strict=True)
    piece_of_row = np.repeat(np.arange(len(pieces)), [len(each.time) for each in samples])
    schema = arrow_schema(SYSTEM_METRICS)
    columns = [pa.array(each, kind).take(piece_of_row) for each, kind in zip(identities, schema.types, strict=False)]
    return pa.table([*columns, *map(np.concatenate, zip(*samples, strict=True))], schema=schema)


def from_table(data: pa.Table) -> dict[int, SystemMetrics]:
    """Rebuild each revision's samples from rows of `system_metrics`, which must be in stored order."""
    runs: dict[int, SystemMetrics] = {}
    if not len(data):
        return runs
    identities = data.select(["revision", *Gauge._fields]).unify_dictionaries()
    starts = np.flatnonzero(
        np.any([change_mask(ranks(column).astype(np.int64)) for column in identities.columns], axis=0)
    )
    samples = Samples(np.asarray(data["wall_time"].cast(pa.int64())), np.asarray(data["value"]))
    for row, bounds in zip(identities.take(starts).to_pylist(), pairwise([*starts, len(data)]), strict=True):
        gauges = runs.setdefault(row.pop("revision"), {})
        gauges[Gauge(**row)] = samples.select(slice(*bounds))
    return runs
