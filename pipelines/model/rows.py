"""Rows of the small stored tables. `schemas/stored/` says what each column means.

Times are whole microseconds, which convert quickly and exactly.
"""

from collections.abc import Container, Mapping, Sequence
from itertools import count, starmap
from operator import attrgetter, itemgetter
from typing import Any, NamedTuple, TypeVar

import msgspec
import pyarrow as pa
import xxhash

from runlake.schemas.arrow import arrow_schema
from runlake.schemas.table import Table

Row = dict[str, Any]
"""A row as a dictionary, for the tables whose rows are built in one place and never changed."""

UNCHECKED = "unchecked "
"""The prefix of `checked_by` for a segment of a composed run. Only the run itself has findings and `run_metrics`."""

_FIRST_TIME, _LAST_TIME = -62135596800, 253402300799


class SourceKey(NamedTuple):
    """Identifies the place that a logger writes to. A later training with the same key supersedes the earlier one."""

    format: str
    log_dir: str
    part: str


class RunRow(msgspec.Struct, gc=False):
    """A row of `runs` or `run_parts`, which describes a run or a segment.

    `normalize` fills in the location, `checks` the summary, and the committer the name.
    """

    run_id: str = ""
    run: str = ""
    root: str = ""
    path: str = ""
    format: str = ""
    status: str = "unknown"
    superseded: bool = False
    duplicate_of: str | None = None
    model: str | None = None
    step_unit: str = "step"
    last_step: int | None = None
    max_steps: int | None = None
    progress: float | None = None
    last_epoch: float | None = None
    points: int = 0
    final_loss: float | None = None
    best_eval_loss: float | None = None
    tokens: int | None = None
    runtime_s: float | None = None
    total_flos: float | None = None
    reported_train_batch_size: int | None = None
    reported_best_metric: float | None = None
    reported_best_checkpoint: str | None = None
    started_at: int | None = None
    modified_at: int | None = None
    revision: int = 0
    log_dir: str = ""
    relative: str = ""
    attached: bool = True
    part: str = ""
    stem: str = ""
    number: int | None = None
    first_entry_hash: int = 0
    fingerprint: int = 0
    content: int = 0
    metadata: str = "{}"
    files: list[str] = []
    digests: list[int] = []
    forgotten: bool = False
    checked_by: str | None = None
    samples: str | None = None
    keys_hash: int | None = None
    late_start: int | None = None
    merged_into: str | None = None
    evidence: str | None = None
    joins: list[str] | None = None
    aliases: list[str] | None = None
    learning_rate: float | None = None
    effective_batch_size: int | None = None
    seed: int | None = None
    optimizer: str | None = None
    weight_decay: float | None = None
    devices: int | None = None
    config_id: str | None = None
    last_seen_at: int | None = None
    stalls_at: int | None = None
    eta: int | None = None
    error: str | None = None
    points_revision: int | None = None
    appended: int | None = None
    sources: list[int] | None = None
    former_paths: list[str] | None = None
    has_work_left: bool | None = None
    run_folder: str | None = None
    sequence: int | None = None
    begins: str | None = None
    family: str | None = None
    resumes_from: str | None = None
    corrections: list[str] | None = None
    links_fixed: bool | None = None
    username: str | None = None
    file_owner: str | None = None
    host: str | None = None
    git_commit: str | None = None
    git_remote: str | None = None
    command: str | None = None
    job_id: str | None = None
    gpu: str | None = None
    project: str | None = None
    tracker_tags: list[str] | None = None
    starts_from: list[str] | None = None
    output_dir: str | None = None
    forked_from: str | None = None
    fork_step: int | None = None

    @property
    def source_key(self) -> SourceKey:
        return SourceKey(self.format, self.log_dir, self.part)

    def is_current(self, checks: str) -> bool:
        """Return whether the row was stored in full, and checked with the versions and settings hashed in `checks`."""
        return bool(self.content) and (self.checked_by or "").removeprefix(UNCHECKED) == checks

    @property
    def shares_points(self) -> bool:
        """Return whether this is a composed run that stores no points, because one segment has exactly the same."""
        return self.points_revision is not None and self.appended is None

    @property
    def revision_of_points(self) -> int:
        return self.points_revision or self.revision

    @property
    def current_sources(self) -> dict[int, int]:
        """Map the content hash that a file's points were stored with to the current one, which changes as it grows."""
        return dict(zip(self.sources[::2], self.sources[1::2], strict=True)) if self.sources else {}


class FileRow(msgspec.Struct, frozen=True, gc=False):
    path: str
    status: str
    format: str | None
    reason: str | None
    repairs: str | None
    size: int
    modified_at: int | None
    rejected: int
    revision: int
    signature: str
    digest: int | None
    digest_size: int | None
    read_by: str
    ends_lines: bool | None = None
    checksums: str | None = None
    doubts: str | None = None

    @property
    def has_waiting_line(self) -> bool:
        """Return whether the end of the file was left unread, because its last line seemed to be incomplete."""
        return self.status == "loaded" and (self.digest_size or 0) < self.size

    @property
    def loaded_as(self) -> str | None:
        return self.format if self.status == "loaded" else None


_Typed = TypeVar("_Typed", RunRow, FileRow)


def unused_id(row: RunRow, taken: Container[str]) -> str:
    """Derive an id for a new segment that is not in `taken`. A log gets the same id in every warehouse, if free."""
    seeds = (repr((tuple(row.source_key), row.first_entry_hash, ordinal)).encode() for ordinal in count())
    return next(found for seed in seeds if (found := xxhash.xxh3_64_hexdigest(seed)) not in taken)


def microseconds(seconds: float | None) -> int | None:
    """Convert seconds since 1970 to microseconds. Return None for None, NaN or a time outside the years 1 to 9999."""
    return round(seconds * 1e6) if seconds is not None and _FIRST_TIME < seconds < _LAST_TIME else None


def to_rows(data: pa.Table) -> list[Row]:
    names = data.column_names
    return [dict(zip(names, values, strict=True)) for values in zip(*_column_lists(data), strict=True)]


def to_typed_rows(data: pa.Table, row_type: type[_Typed]) -> list[_Typed]:
    return list(starmap(row_type, zip(*_column_lists(data.select(row_type.__struct_fields__)), strict=True)))


def from_rows(table: Table, rows: Sequence[Row] | Sequence[RunRow] | Sequence[FileRow]) -> pa.Table:
    """Build an Arrow table with the schema and the sort order of `table`."""
    schema = arrow_schema(table)
    getter = itemgetter if rows and isinstance(rows[0], Mapping) else attrgetter
    ordered: Sequence[Any] = sorted(rows, key=getter(*table.order)) if table.order else rows
    return pa.table([_array(list(map(getter(field.name), ordered)), field.type) for field in schema], schema=schema)


def _column_lists(data: pa.Table) -> list[list[Any]]:
    """Return each column as a Python list, with times as microseconds."""
    return [(each.cast(pa.int64()) if pa.types.is_timestamp(each.type) else each).to_pylist() for each in data.columns]


def _array(values: list[Any], type: pa.DataType) -> pa.Array:
    try:
        return pa.array(values, type)
    except UnicodeEncodeError:
        # JSON and YAML can spell half a surrogate pair, which UTF-8 cannot.
        return pa.array([value and value.encode("utf-8", "backslashreplace").decode() for value in values], type)
