"""What a worker returns to the committer."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from runlake.pipelines.model.rows import FileRow, RunRow
from runlake.warehouse.storage.manifest import DataFile

if TYPE_CHECKING:
    from uuid import UUID


@dataclass
class FolderRows:
    """The segments of one run folder, and the runs that are composed from them. None is named yet."""

    segments: list[RunRow]
    composed: list[RunRow] = field(default_factory=list)
    is_linked: bool = False
    """Whether the worker has set the segments' links. It leaves those that reach other folders to the committer."""
    new: frozenset[str] = frozenset()
    """The ids that the worker made up. Another folder may already have one of them."""
    is_unread: bool = False
    """Whether these are a database's unchanged segments, which only take its new digest and time."""


@dataclass
class Outcome:
    folders: int = 0
    rows: list[FolderRows] = field(default_factory=list)
    dropped: list[str] = field(default_factory=list)
    """The ids of stored segments to remove, because all their points were read again into another segment."""
    files: list[FileRow] = field(default_factory=list)
    gone: list[str] = field(default_factory=list)
    """Files that were never loaded and are no longer there."""
    written: list[DataFile] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    """The warnings and errors go into the load's report."""
    task_run: "UUID | None" = None
    """In a flow, the task run that returned it."""
