"""Decides whether a run that has only gained points can store just the new ones."""

from typing import NamedTuple

from runlake.pipelines.model.growth import growth_of
from runlake.pipelines.model.points import count
from runlake.pipelines.model.segment import Segment
from runlake.pipelines.model.training import Curves

MAX_APPENDED_SHARE = 0.25
"""Appended points share files with those of other runs, which slows a query for one run.

A run with a larger share of appended points is rewritten whole. Over its life that costs about four times its size.
"""


class AppendedPoints(NamedTuple):
    curves: Curves
    replaced: Curves
    """The new points, relabelled with the `source` under which their file's earlier points were stored."""
    total: int
    sources: list[int]
    """The run's new `appended` and `sources`."""


def points_to_append(run: Segment, points: int) -> AppendedPoints | None:
    """Return the points that a run has gained since it was stored, or None if the run must be stored whole.

    `points` is the run's new total. It is stored whole if stored points changed, or too large a share would be
    appended.
    """
    if not (run.stored and run.row.content) or run.row.shares_points:
        return None
    if (growth := run.growth or growth_of(run.stored.training, run.training)) is None:
        return None
    total = (run.row.appended or 0) + count(growth.curves)
    if total > MAX_APPENDED_SHARE * points:
        return None
    earlier = run.row.current_sources or {source: source for source in growth.sources}
    current = {stored: growth.sources.get(source, source) for stored, source in earlier.items()}
    stored_as = {source: stored for stored, source in current.items()}
    added = (*growth.curves.values(), *growth.replaced.values())
    for source in {origin.source for curve in added for origin in curve.origins} - stored_as.keys():
        if current.setdefault(source, source) != source:
            return None  # A second file now holds what the first did when it was stored.
    curves, replaced = (
        {name: curve.with_sources(stored_as) for name, curve in each.items()}
        for each in (growth.curves, growth.replaced)
    )
    return AppendedPoints(curves, replaced, total, [each for pair in current.items() for each in pair])
