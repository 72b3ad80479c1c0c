"""Checks linked runs and lays them out as rows. A worker does this for its folder, and the committer across folders."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from msgspec.structs import replace as changed

from runlake.pipelines.checks.provenance import of_segments
from runlake.pipelines.history.identify import IdentifiedRun
from runlake.pipelines.history.stored import read_segments
from runlake.pipelines.load.tables import Tables
from runlake.pipelines.model import points, system_metrics
from runlake.pipelines.model.growth import growth_of
from runlake.pipelines.model.links import NAMED_IN_FINDINGS
from runlake.pipelines.model.rows import RunRow
from runlake.pipelines.model.segment import Segment
from runlake.pipelines.model.training import Training
from runlake.pipelines.settings import Settings
from runlake.warehouse.storage.manifest import Snapshot

_LONG_RUN = 10_000


class StoredRuns(NamedTuple):
    """The stored composed runs that a batch's segments belonged to, by run id."""

    rows: Mapping[str, RunRow]
    read: Mapping[str, Segment]
    """The runs whose points were read back. Short runs are not, since rewriting them is cheaper."""


def read_composed(snapshot: Snapshot, rows: Sequence[RunRow], settings: Settings) -> StoredRuns:
    wanted = [
        row for row in rows if row.content and (row.links_fixed or (row.points > _LONG_RUN and not row.shares_points))
    ]
    read = read_segments(snapshot, wanted, settings)
    return StoredRuns({row.run_id: row for row in rows}, {each.id: each for each in read})


def add_composed(
    tables: Tables,
    found: IdentifiedRun,
    rows: Sequence[RunRow],
    stored: StoredRuns,
    name_of: Callable[[str], str | None] = lambda id: None,
) -> RunRow:
    """Check a run that is composed from segments, add its rows to `tables`, and return its row of `runs`.

    `rows` are the rows of its segments. `name_of` maps a segment's id to the current name of that segment's run.
    """
    run, before = found.run, stored.rows.get(found.run_id)
    links = [
        changed(link, other=name_of(link.other_id) or link.other) if link.kind in NAMED_IN_FINDINGS else link
        for link in run.links
    ]
    found = found._replace(run=replace(run, links=links))
    read = stored.read.get(found.run_id)
    training = replace(
        run.training,
        links=links,
        metadata=run.training.metadata.changed(provenance=of_segments(run.segments, run.latest)),
        system_metrics=system_metrics.union(each.training.system_metrics for each in run.segments),
    )
    composed = Segment(found.composed_row(rows, before), training, stored=read and read.stored)
    holder = next(each for each in run.segments if each.id == found.run_id)
    same = (
        row for segment, row in zip(run.segments, rows, strict=True) if _has_same_points(segment.training, run.training)
    )
    row = tables.add_run(composed, before or holder.stored_row, next(same, None))
    is_stale = not all(each.is_current(row.checked_by or "") for each in rows)
    return changed(row, checked_by=None) if is_stale else row


def _has_same_points(segment: Training, run: Training) -> bool:
    if segment.curves is run.curves and segment.replaced is run.replaced:
        return True
    if (points.count(segment.curves), points.count(segment.replaced)) != (
        points.count(run.curves),
        points.count(run.replaced),
    ):
        return False
    growth = growth_of(segment, run)
    return growth is not None and all(before == now for before, now in growth.sources.items())
