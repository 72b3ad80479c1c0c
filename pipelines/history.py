"""Read stored runs back from the warehouse, to meet what their logs hold now."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

import msgspec
import numpy as np
import pyarrow as pa

from runlake.pipelines import pointtable
from runlake.pipelines.listing import exists
from runlake.pipelines.readers.log import Facts
from runlake.pipelines.rows import Row, to_rows
from runlake.pipelines.track import Stream, Track
from runlake.pipelines.training import Checkpoint, Training
from runlake.schemas.stored import CHECKPOINTS, METRICS, PARAMS, REPLACED_POINTS, RUNS
from runlake.warehouse import parquet
from runlake.warehouse.manifest import Snapshot


@dataclass(eq=False)
class StoredRun:
    row: Row
    training: Training

    @property
    def stream(self) -> Stream:
        return Stream(self.row["format"], self.row["place"], self.row["part"])

    @property
    def written(self) -> float:
        return float(self.row["modified_at"] or 0) / 1e6

    @cached_property
    def digests(self) -> dict[str, int]:
        return dict(zip(self.row["files"], self.row["digests"], strict=True))


def read_history(snapshot: Snapshot, rows: Sequence[Row]) -> list[StoredRun]:
    if not rows:
        return []
    revisions = {row["revision"] for row in rows if not row["forgotten"]}
    curves = pointtable.from_table(parquet.read(snapshot, METRICS, revisions))
    replaced = pointtable.from_table(parquet.read(snapshot, REPLACED_POINTS, revisions))
    params, checkpoints = (_by_revision(parquet.read(snapshot, table, revisions)) for table in (PARAMS, CHECKPOINTS))
    runs = []
    for row in rows:
        revision = row["revision"]
        training = Training(
            row["format"],
            row["step_unit"],
            curves.get(revision, {}),
            replaced.get(revision, {}),
            msgspec.json.decode(row["facts"], type=Facts),
            {param["key"]: param["value"] for param in params[revision] if not param["from_path"]},
            [Checkpoint(*(each[name] for name in Checkpoint._fields)) for each in checkpoints[revision]],
        )
        runs.append(StoredRun(row, training))
    return runs


def _by_revision(data: pa.Table) -> defaultdict[int, list[Row]]:
    grouped = defaultdict(list)
    for row in to_rows(data):
        grouped[row["revision"]].append(row)
    return grouped


class Departed:
    """The stored runs whose logs have left their place, and may turn up in another."""

    def __init__(self, snapshot: Snapshot, detached: Collection[str]) -> None:
        """`detached` are the runs that were found to have left since `snapshot`."""
        self._snapshot, self._detached = snapshot, detached
        self._taken: set[str] = set()

    def like(self, track: Track) -> list[StoredRun]:
        """Those that begin as `track` does."""
        if not self._snapshot.files(RUNS):
            return []
        runs, openings = self._runs
        found = np.flatnonzero(openings == track.opening)
        rows = to_rows(runs.take(found)) if len(found) else []
        return read_history(self._snapshot, [row for row in rows if self._has_left(row)])

    def take(self, run: StoredRun) -> None:
        self._taken.add(run.row["run_id"])

    def _has_left(self, row: Row) -> bool:
        if row["forgotten"] or row["run_id"] in self._taken:
            return False
        return not row["attached"] or row["run_id"] in self._detached or not any(map(exists, row["files"]))

    @cached_property
    def _runs(self) -> tuple[pa.Table, np.ndarray]:
        runs = parquet.read(self._snapshot, RUNS)
        return runs, runs["opening"].to_numpy()
