"""A run while it is being linked: one segment, or several that were found to be one training."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from weakref import WeakKeyDictionary

from runlake.common.redaction import redact
from runlake.pipelines.extract.registry import FORMATS, logs_of
from runlake.pipelines.link.compare import samples
from runlake.pipelines.link.compare.agreement import Values
from runlake.pipelines.model import part_names, points
from runlake.pipelines.model.links import JOINING, Link, LinkKind
from runlake.pipelines.model.rows import RunRow, SourceKey
from runlake.pipelines.model.segment import Segment
from runlake.pipelines.model.training import Name, Param, Training, fingerprint, last_step
from runlake.pipelines.normalize.path_params import params_of_path
from runlake.pipelines.settings import FileSettings, Settings

_MAX_COMPARED_CURVES = 12


@dataclass(frozen=True, eq=False)
class LinkedRun:
    """A run while it is being linked: one segment, or several that were found to be one training."""

    segments: Sequence[Segment]
    """The run's segments. The first is the lead, which gives the run its name and its step axis."""
    training: Training
    settings: Settings
    latest: Sequence[Segment]
    """The segments of its last attempt."""
    links: Sequence[Link] = ()
    copies: Sequence[LinkedRun] = ()
    """Duplicates of this run that add no points. They stay separate rows of `runs`, with `duplicate_of` set."""
    joined: Sequence[Sequence[Segment]] = ()
    """The segments of each run that the latest join combined into this one. `runlake split` undoes that join."""
    unplaced: Mapping[str, int] = field(default_factory=dict)
    """By log path, the number of points left out because they have no step on the run's axis."""
    agreements: WeakKeyDictionary[LinkedRun, object] = field(default_factory=WeakKeyDictionary, init=False)
    """A cache of the results of `agreeing_curves` between this run and others."""
    _values: dict[Name, Values] = field(default_factory=dict, init=False)

    @staticmethod
    def of(segment: Segment, settings: Settings) -> LinkedRun:
        return LinkedRun([segment], segment.training, settings, [segment])

    def joined_with(
        self, others: Sequence[LinkedRun], training: Training, links: Sequence[Link], latest: Sequence[Segment] = ()
    ) -> LinkedRun:
        """Return one run made of this run and `others`, with the already merged `training` and the new `links`.

        `latest` names the segments of the last attempt. Without it, all the runs are logs of the same attempt.
        """
        runs = [self, *others]
        return LinkedRun(
            [segment for run in runs for segment in run.segments],
            training,
            self.settings,
            latest or [segment for run in runs for segment in run.latest],
            [*(link for run in runs for link in run.links), *links],
            [copy for run in runs for copy in run.copies],
            [run.segments for run in runs],
            {path: count for run in runs for path, count in run.unplaced.items()},
        )

    def with_links(self, *links: Link) -> LinkedRun:
        return replace(self, links=[*self.links, *links]) if links else self

    def with_segments(self, changed: Mapping[Segment, Segment], training: Training) -> LinkedRun:
        """Return the run with the given `training`, and with each segment in `changed` replaced by its new version."""
        segments, latest = ([changed.get(each, each) for each in own] for own in (self.segments, self.latest))
        return replace(self, segments=segments, latest=latest, training=training)

    def without_inner_doubts(self) -> LinkedRun:
        """Drop the `maybe`, `fork` and similar links between the run's own segments, after a user's merge."""
        ids = {segment.id for segment in self.segments}
        return replace(self, links=[link for link in self.links if link.kind in JOINING or link.other_id not in ids])

    def link_to(self, other: LinkedRun, kind: LinkKind, reason: str, step: int | None = None) -> Link:
        return Link(kind, self.row.run_id, other.row.run_id, self.name, other.name, reason, step)

    def with_copies(self) -> Iterator[LinkedRun]:
        yield self
        yield from self.copies

    @property
    def row(self) -> RunRow:
        """The row of the run's lead segment, which gives the run its name and its step axis."""
        return self.segments[0].row

    @property
    def name(self) -> str:
        return self.row.run or self.row.relative

    @property
    def superseded(self) -> bool:
        """Whether a later training has overwritten or followed any log of the run's last attempt."""
        last = {each.source_key: each for each in sorted(self.latest, key=lambda each: each.row.sequence or 0)}
        return any(segment.row.superseded for segment in last.values())

    @property
    def is_trial(self) -> bool:
        """Whether the run is a hyperparameter tuner's record of a trial."""
        return FORMATS[self.row.format].holds_trials

    @cached_property
    def source_keys(self) -> set[SourceKey]:
        return {segment.source_key for segment in self.segments}

    @cached_property
    def params(self) -> dict[str, Param]:
        """The run's params, including those parsed from its path, with secrets redacted."""
        return redact(params_of_path(self.row, self.settings) | self.training.params)

    @cached_property
    def setting(self) -> FileSettings:
        """The file settings of the first segment that sets `run` or `separate`, or else those of the first segment."""
        found = [file_settings(segment.row, self.settings) for segment in self.segments]
        return next((each for each in found if each.run or each.separate), found[0])

    @cached_property
    def is_excerpt(self) -> bool:
        """Whether the run's log was derived from another log, as a table in a report or an exported chart is."""
        path, curves = self.row.files[0], self.training.curves
        # A chart from TensorBoard that was renamed still has this column.
        is_chart = bool(curves) and all(curve.origins[0].key == "Value" for curve in curves.values())
        return path.lower().endswith(".md") or part_names.is_chart(path) or is_chart

    @property
    def logger(self) -> tuple[bool, int, str]:
        """A sort key for the logger of the lead segment. Of two logs of one training, the lower key leads."""
        return self.is_excerpt, FORMATS[self.row.format].priority, self.row.format

    @cached_property
    def points(self) -> int:
        return points.count(self.training.curves)

    @cached_property
    def last_step(self) -> int:
        return last_step(self.training.curves)

    @cached_property
    def late_start(self) -> int | None:
        return samples.late_start(self.training.curves)

    @cached_property
    def fingerprint(self) -> int:
        return fingerprint(self.training.curves)

    @cached_property
    def keys_hash(self) -> int:
        return samples.keys_hash(self.row.format, self.training.curves)

    @cached_property
    def comparable(self) -> list[Name]:
        """The metrics that can tell this run from another training, best first."""
        names = samples.comparable(tuple(self.training.curves))[:_MAX_COMPARED_CURVES]
        return [name for name in names if len(self.values(name))]

    def values(self, name: Name) -> Values:
        if name not in self._values:
            self._values[name] = Values(self.training.curves[name], self.training.replaced.get(name))
        return self._values[name]


def file_settings(row: RunRow, settings: Settings) -> FileSettings:
    """Return the settings of the segment's first log that sets `run` or `separate`, or else those of its first log."""
    found = [settings.for_file(path) for path in (logs_of(row) if settings.files else row.files[:1])]
    return next((each for each in found if each.run or each.separate), found[0])


def tracker_id(row: RunRow) -> tuple[str, str] | None:
    return (row.format, row.part) if row.part and FORMATS[row.format].has_run_ids else None
