"""What `runlake.explain` returns. It is plain data, and its text has passed `redaction`."""

from dataclasses import dataclass

from runlake.pipelines.model.templates import TemplateReport
from runlake.pipelines.model.training import Param


@dataclass(frozen=True)
class TrainingReading:
    label: str
    """What distinguishes the training from the file's others, such as a seed. Often empty."""
    step_unit: str
    first_step: int
    last_step: int
    metrics: int
    replaced_points: int


@dataclass(frozen=True)
class MetricReading:
    """What one logged key became, over all the trainings of a file."""

    key: str
    split: str
    metric: str
    points: int


@dataclass(frozen=True)
class DoubtReading:
    kind: str
    message: str
    fix: str
    """The `[[files]]` block that gives the other reading. Empty if no setting does."""


@dataclass(frozen=True)
class FileReading:
    path: str
    name: str
    """The path below the folder that was given."""
    status: str
    format: str | None
    reason: str | None
    """Why the file gives no training, if it gives none."""
    faults: int
    trainings: list[TrainingReading]
    metrics: list[MetricReading]
    params: dict[str, Param]
    repairs: list[str]
    left: list[tuple[str, int]]
    """Each reason for which rows or cells were set aside, with their number."""
    unused_settings: list[str]
    doubts: list[DoubtReading]
    templates: list[TemplateReport]
    """Each shape of printed line, with what became of its numbers."""
    settings: str
    """A `[[files]]` block that spells this reading out, to be edited. Only a file that was named directly has one."""

    @property
    def points(self) -> int:
        return sum(metric.points for metric in self.metrics)


@dataclass(frozen=True)
class Explanation:
    files: list[FileReading]
    is_folder: bool
    unlisted: dict[str, str]
    """The folders that could not be listed, each with the reason."""
