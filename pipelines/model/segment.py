"""The segment: what one log recorded of one attempt at a training. Runs are derived from segments."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from runlake.pipelines.model.rows import RunRow, SourceKey

if TYPE_CHECKING:
    from runlake.pipelines.model.growth import Growth
    from runlake.pipelines.model.training import Training

SAME_MOMENT_S = 2.0
"""Modification times this close together, as after a `git clone`, do not show which training came first."""


@dataclass(frozen=True, eq=False)
class Segment:
    """One stretch of rising steps from one version of one log, with the params that were seen with it.

    A log that grows appends to its segment. A step that goes back, or a log that is rewritten with other values,
    begins another segment.
    """

    row: RunRow
    """The segment's row. `run_id` is the segment's own id, which is also the id of a run with no other segment."""
    training: Training
    label: str = ""
    """What follows the log's path in a run's name: the tracker's name for the run, or the value of a group column."""
    stored: Segment | None = None
    """The version of this segment that is in the warehouse, if any."""
    growth: Growth | None = None
    """The points gained since `stored`, if they are known without comparing the two."""

    @property
    def id(self) -> str:
        return self.row.run_id

    @property
    def source_key(self) -> SourceKey:
        return self.row.source_key

    @property
    def stored_row(self) -> RunRow | None:
        return self.stored.row if self.stored else None

    @property
    def written(self) -> float:
        """Return when the segment's log was last written, in seconds since 1970."""
        return (self.row.modified_at or 0) / 1e6

    @property
    def digests(self) -> dict[str, int]:
        """Map each of the segment's files to the content hash that it had when it was read."""
        return dict(zip(self.row.files, self.row.digests, strict=True))
