"""What to store of a run that has only gained points."""

from typing import NamedTuple

from runlake.pipelines.model.growth import growth_of
from runlake.pipelines.model.points import count
from runlake.pipelines.model.segment import Segment
from runlake.pipelines.model.training import Curves

MAX_APPENDED_SHARE = 0.25
"""Appended points lie among those of other runs, where a query of one run reads more than it needs. A run with a
larger share of them is stored anew, which in all its life costs about four times its size."""


class Appendix(NamedTuple):
    curves: Curves
    replaced: Curves
    """The new points, with the sources that their files' earlier points were stored with."""
    total: int
    sources: list[int]
    """The run's new `appended` and `sources`."""


def appendix_of(run: Segment, points: int) -> Appendix | None:
    """None if the run, which now has `points`, is to be stored whole."""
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
    return Appendix(curves, replaced, total, [each for pair in current.items() for each in pair])
