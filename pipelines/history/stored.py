"""Reads stored segments and runs back from the warehouse."""

from collections import defaultdict
from collections.abc import Sequence
from typing import cast

import msgspec
import pyarrow as pa

from runlake.pipelines.model import point_table, system_metrics
from runlake.pipelines.model.rows import Row, RunRow, to_rows
from runlake.pipelines.model.segment import Segment
from runlake.pipelines.model.training import Beginning, Checkpoint, RunMetadata, StepUnit, Training
from runlake.pipelines.normalize.naming.aliases import with_aliases
from runlake.pipelines.settings import Settings
from runlake.schemas.stored import CHECKPOINTS, PARAMS, POINTS, RUN_PARTS, RUNS, SYSTEM_METRICS
from runlake.warehouse.storage import parquet
from runlake.warehouse.storage.manifest import Snapshot


def segment_rows(snapshot: Snapshot) -> pa.Table:
    """Return the rows of all segments. A segment that is a whole run has its row in `runs`."""
    runs = parquet.read(snapshot, RUNS)
    return pa.concat_tables([runs.filter(runs["merged_into"].is_null()), parquet.read(snapshot, RUN_PARTS)])


def read_segments(snapshot: Snapshot, rows: Sequence[RunRow], settings: Settings | None = None) -> list[Segment]:
    """Read the points, params and checkpoints of these stored rows. With `settings`, apply its metric aliases."""
    if not rows:
        return []
    revisions = {row.revision for row in rows if not row.forgotten}
    sources = {row.revision_of_points: row.current_sources for row in rows if not row.forgotten}
    curves, replaced = (
        point_table.from_tables(parquet.row_groups(snapshot.root, table, snapshot.files(table), sources), sources)
        for table in POINTS
    )
    params, checkpoints = (_by_revision(parquet.read(snapshot, table, revisions)) for table in (PARAMS, CHECKPOINTS))
    samples = system_metrics.from_table(parquet.read(snapshot, SYSTEM_METRICS, revisions))
    segments = []
    for row in rows:
        training = Training(
            row.format,
            cast(StepUnit, row.step_unit),
            curves.get(row.revision_of_points, {}),
            replaced.get(row.revision_of_points, {}),
            msgspec.json.decode(row.metadata, type=RunMetadata),
            {param["key"]: param["value"] for param in params[row.revision] if not param["from_path"]},
            [Checkpoint(*(each[name] for name in Checkpoint._fields)) for each in checkpoints[row.revision]],
            begins=cast(Beginning, row.begins or "log"),
            system_metrics=samples.get(row.revision, {}),
        )
        aliased = with_aliases(training, settings.aliases) if settings else training
        segments.append(Segment(row, aliased, stored=Segment(row, training)))
    return segments


def _by_revision(data: pa.Table) -> defaultdict[int, list[Row]]:
    grouped = defaultdict(list)
    for row in to_rows(data):
        grouped[row["revision"]].append(row)
    return grouped
