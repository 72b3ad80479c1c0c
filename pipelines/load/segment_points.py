"""Validates the points of new segments with pandera, before anything is linked or compared."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import pyarrow as pa
import pyarrow.compute as pc

from runlake.pipelines.extract.file import File
from runlake.pipelines.model import point_table
from runlake.pipelines.model.rows import to_rows
from runlake.pipelines.model.segment import Segment
from runlake.pipelines.model.training import Training
from runlake.schemas.stored import POINTS
from runlake.schemas.validation import Checked, validate


@dataclass(frozen=True)
class ValidPoints:
    """A batch's validated points.

    Most segments are stored as they were read, so these rows need no second validation.
    """

    tables: Sequence[Checked] = ()
    trainings: Mapping[int, tuple[int, Training]] | None = None
    """The revision and the training of each segment, by the identity of its curves."""

    def __len__(self) -> int:
        return len(self.trainings or ())

    def revision_of(self, training: Training) -> int | None:
        """Return the revision of the training's points in `tables`, or None if its points changed after validation."""
        revision, known = (self.trainings or {}).get(id(training.curves), (None, None))
        return revision if known and known.replaced is training.replaced else None

    def only(self, revisions: Sequence[int]) -> Iterator[Checked]:
        for checked in self.tables if revisions else ():
            rows = checked.data
            is_all = len(revisions) == len(self)
            yield (
                checked
                if is_all
                else replace(checked, data=rows.filter(pc.is_in(rows["revision"], pa.array(revisions))))
            )


def validate_segments(
    segments: Sequence[Segment], files: Mapping[str, File], first_revision: int
) -> tuple[dict[Segment, Segment], ValidPoints]:
    """Validate the segments' points, and record each faulty point as a reject of its file.

    Return a mapping from each segment that had faulty points to a copy without them, and the valid rows of all. In
    those rows the segments' revisions count up from `first_revision`.
    """
    by_revision = dict(enumerate(segments, first_revision))
    curves = {revision: each.training.curves for revision, each in by_revision.items()}
    replaced = {revision: each.training.replaced for revision, each in by_revision.items() if each.training.replaced}
    tables = [
        validate(table, point_table.to_table(each)) for table, each in zip(POINTS, (curves, replaced), strict=True)
    ]
    faulty = set()
    for checked in tables:
        for failure in to_rows(checked.failures):
            faulty.add(revision := failure.pop("revision"))
            reason = f"a row of {checked.table.name} failed validation: {failure.pop('reason')}"
            files[by_revision[revision].row.files[0]].reject(reason, key=failure["key"], raw=str(failure))
    mended = {}
    for revision in faulty:
        own = (each.data.filter(pc.equal(each.data["revision"], revision)) for each in tables)
        valid, valid_replaced = (point_table.from_tables([rows], {revision: {}}).get(revision, {}) for rows in own)
        segment = by_revision[revision]
        by_revision[revision] = mended[segment] = replace(
            segment, training=replace(segment.training, curves=valid, replaced=valid_replaced)
        )
    return mended, ValidPoints(
        tables, {id(each.training.curves): (revision, each.training) for revision, each in by_revision.items()}
    )
