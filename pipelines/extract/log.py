"""What every reader yields: a log's entries as columns, in the order they were written, not yet normalized."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import pyarrow as pa

from runlake.common.redaction import redact_key
from runlake.pipelines.extract.file import File
from runlake.pipelines.model.arrays import Floats, Ints, indices_by_label
from runlake.pipelines.model.formats import Format
from runlake.pipelines.model.provenance import Provenance
from runlake.pipelines.model.system_metrics import SystemMetrics
from runlake.pipelines.model.training import Param, RunMetadata


@dataclass(slots=True)
class Series:
    """The numbers logged under one key."""

    key: str
    rows: Ints
    """The indexes of the entries that have this key, ascending. Series can share this array, so never modify it."""
    values: Floats
    split: str | None = None
    """Set where the format knows the split and the key does not show it."""
    name: str | None = None
    """The metric's original name, if the logger changed it when writing the key."""

    def __post_init__(self) -> None:
        self.key, self.name = redact_key(self.key), self.name and redact_key(self.name)

    @property
    def label(self) -> str:
        """Return the text that the metric's split and name are parsed from: `name` if it is set, or else `key`."""
        return self.name or self.key


def share_rows(columns: list[Series]) -> list[Series]:
    """Return the non-empty series, making those with equal `rows` share one array.

    Later stages then do their work once for each distinct array.
    """
    shared: dict[tuple[int, int], Ints] = {}
    for column in columns:
        rows = shared.setdefault((len(column.rows), hash(column.rows.tobytes())), column.rows)
        if rows is not column.rows and np.array_equal(rows, column.rows):
            column.rows = rows
    return [column for column in columns if len(column.rows)]


@dataclass(eq=False)
class Log:
    """The entries of one log that are in one file.

    Logs of one format with the same `log_dir` and `part` (the run's id, where a file or folder has several) are
    concatenated before they are normalized, unless they are `cumulative`.
    """

    file: File
    entries: int = 0
    numbers: list[Series] = field(default_factory=list)
    """Every numeric key. That includes the step, epoch and time columns, unless the format has fields for them."""
    texts: dict[str, pa.Array] = field(default_factory=dict)
    """Every key that holds text rather than numbers: one string for each entry, null where it is absent."""
    lines: Ints | None = None
    """The line of each entry, from 1."""
    step: Ints | None = None
    """The step of each entry, in formats that have a field for it. Otherwise it is looked for among the columns."""
    step_unit: Literal["step", "epoch"] = "step"
    """What `step` counts."""
    counts_one_environment: bool = False
    """Whether `step` counts only one environment's steps, so that those of parallel environments add up."""
    wall_time: Floats | None = None
    """Seconds since 1970 for each entry, NaN where unknown, in formats that have a field for the time."""
    purges: list[tuple[int, int]] = field(default_factory=list)
    """(entry, step): just before this entry, the writer withdrew all earlier points at or past this step."""
    params: dict[str, Param] = field(default_factory=dict)
    """Flat, with dots in nested names. Secrets are redacted later."""
    later_params: list[tuple[int, dict[str, Param]]] = field(default_factory=list)
    """(entry, params): settings that were stated again, for the trainings that begin at or after this entry."""
    metadata: RunMetadata = field(default_factory=RunMetadata)
    provenance: Provenance | None = None
    system_metrics: SystemMetrics = field(default_factory=dict)
    log_dir: str | None = None
    """The folder of the run, for formats that are one run to a folder. Otherwise the file's name decides."""
    part: str = ""
    """A stable identifier for each of several runs in one file or directory."""
    label: str = ""
    """The run is named `log_dir/label`. Empty means `part`."""
    declared: bool = False
    """Whether the format itself defines this as a run, so that it is kept even if it has no points."""
    deleted: bool = False
    """Whether the tracker has deleted the run. Its other logs are then left out too."""
    cumulative: bool = False
    """Whether each save repeats the whole history of exactly one training."""
    repeats: Log | None = None
    """A longer cumulative log of the same run, of which this log is a prefix. If set, this log has no entries."""
    checkpoint: str | None = None
    """The checkpoint folder that this log was saved in."""
    entry_files: tuple[list[File], Ints] | None = None
    """For a log concatenated from several files: the files, and for each entry the index of the file that it came from.
    """

    @property
    def format(self) -> Format:
        assert self.file.format is not None
        return self.file.format

    @property
    def has_free_columns(self) -> bool:
        """Return whether settings such as `step` and `group` apply, as they do except to saved states and sidecars.

        A glob for a folder matches those files too, but their columns have fixed meanings.
        """
        return not self.cumulative and not (self.file.format and self.file.format.is_sidecar)

    def params_at(self, entry: int) -> dict[str, Param]:
        """Return the params of a training that begins at this entry."""
        stated = (params for start, params in self.later_params if start <= entry)
        return {key: value for params in (self.params, *stated) for key, value in params.items()}

    def reject(self, rows: Ints, reason: str, *, key: str | None = None, raw: Floats | pa.Array | None = None) -> None:
        """Record the entries `rows`, or their cells under `key`, as rejects of the files that they came from.

        `raw` has the rejected value for each of `rows`.
        """
        files, indices = self.entry_files or ([self.file], None)
        for number, which in indices_by_label(np.zeros(len(rows), np.int64) if indices is None else indices[rows]):

            def line_and_raw(index: int, which: Ints = which) -> tuple[int | None, str | None]:
                line = None if self.lines is None else int(self.lines[rows[which[index]]])
                return line, None if raw is None else str(raw[int(which[index])])

            files[number].reject_each(reason, len(which), line_and_raw, key=key)
