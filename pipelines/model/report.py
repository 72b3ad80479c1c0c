"""What a load did. `ingest --json` prints it."""

from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True)
class RunChange:
    run_id: str
    run: str
    change: Literal["added", "updated"]
    format: str
    status: str
    last_step: int | None
    points: int
    final_loss: float | None


@dataclass(frozen=True)
class FileProblem:
    path: str
    status: str
    reason: str


@dataclass(frozen=True)
class NewFinding:
    run_id: str
    run: str
    kind: str
    severity: str
    split: str | None
    metric: str | None
    step: int | None
    message: str


@dataclass(frozen=True)
class NewDoubt:
    kind: str
    path: str
    run_id: str | None
    run: str | None
    message: str
    fix: str


@dataclass
class Report:
    warehouse: str
    runs_added: int = 0
    runs_updated: int = 0
    runs_removed: int = 0
    """The runs that were merged into another run, or whose logs no longer count as trainings."""
    points_added: int = 0
    files_loaded: int = 0
    files_skipped: int = 0
    files_quarantined: int = 0
    files_missing: int = 0
    rejected: int = 0
    """The number of faulty rows and cells. Like the counts above, it covers only new and changed files."""
    total_runs: int = 0
    total_points: int = 0
    seconds: float = 0.0
    runs: list[RunChange] = field(default_factory=list)
    problems: list[FileProblem] = field(default_factory=list)
    """Every file now under the paths that is quarantined or has rejected rows, changed or not."""
    warnings: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    """The requested work that failed. Everything else was loaded."""
    empty_paths: list[str] = field(default_factory=list)
    """The folders that held logs and now hold none, as when a mount is gone."""
    findings: list[NewFinding] = field(default_factory=list)
    """The findings that first appeared in this load."""
    doubts: list[NewDoubt] = field(default_factory=list)
    """The doubts that first appeared in this load, most serious first."""

    @property
    def changed(self) -> bool:
        files = self.files_loaded + self.files_skipped + self.files_quarantined + self.files_missing
        return bool(self.runs or self.runs_removed or files)

    @property
    def ok(self) -> bool:
        return not self.errors


def empty_path_warning(path: str) -> str:
    """Return the warning for a folder in `Report.empty_paths`."""
    return f"{path} held logs and is now empty. Is its storage mounted? Its runs are kept."
