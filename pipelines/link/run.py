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
class Run:
    segments: Sequence[Segment]
    """The lead comes first. It gives the run its name and its axis."""
    training: Training
    settings: Settings
    latest: Sequence[Segment]
    """The segments of its last attempt."""
    links: Sequence[Link] = ()
    copies: Sequence[Run] = ()
    """Runs of the same training that add nothing to it. They stay rows of their own, with `duplicate_of`."""
    joined: Sequence[Sequence[Segment]] = ()
    """The segments of each of the runs that its last join put together. `runlake split` takes those apart."""
    unplaced: Mapping[str, int] = field(default_factory=dict)
    """For each log with points that have no step on the run's axis, how many."""
    agreements: WeakKeyDictionary[Run, object] = field(default_factory=WeakKeyDictionary, init=False)
    """What `agreeing_curves` found between this run and others."""
    _values: dict[Name, Values] = field(default_factory=dict, init=False)

    @staticmethod
    def of(segment: Segment, settings: Settings) -> Run:
        return Run([segment], segment.training, settings, [segment])

    def joined_with(
        self, others: Sequence[Run], training: Training, links: Sequence[Link], latest: Sequence[Segment] = ()
    ) -> Run:
        """Return the run that this one and `others` make. Without `latest`, they are all logs of the same attempt."""
        runs = [self, *others]
        return Run(
            [segment for run in runs for segment in run.segments],
            training,
            self.settings,
            latest or [segment for run in runs for segment in run.latest],
            [*(link for run in runs for link in run.links), *links],
            [copy for run in runs for copy in run.copies],
            [run.segments for run in runs],
            {path: count for run in runs for path, count in run.unplaced.items()},
        )

    def with_links(self, *links: Link) -> Run:
        return replace(self, links=[*self.links, *links]) if links else self

    def with_segments(self, changed: Mapping[Segment, Segment], training: Training) -> Run:
        """Return the run after something was stored with some of its segments. `training` has that too."""
        segments, latest = ([changed.get(each, each) for each in own] for own in (self.segments, self.latest))
        return replace(self, segments=segments, latest=latest, training=training)

    def without_inner_doubts(self) -> Run:
        """Drop the doubts and findings about how its own segments relate, once the user has joined them."""
        ids = {segment.id for segment in self.segments}
        return replace(self, links=[link for link in self.links if link.kind in JOINING or link.other_id not in ids])

    def link_to(self, other: Run, kind: LinkKind, reason: str, step: int | None = None) -> Link:
        return Link(kind, self.row.run_id, other.row.run_id, self.name, other.name, reason, step)

    def with_copies(self) -> Iterator[Run]:
        yield self
        yield from self.copies

    @property
    def row(self) -> RunRow:
        """The row of its lead."""
        return self.segments[0].row

    @property
    def name(self) -> str:
        return self.row.run or self.row.relative

    @property
    def superseded(self) -> bool:
        """Whether a later training was written to the place of any log of its last attempt."""
        last = {each.source_key: each for each in sorted(self.latest, key=lambda each: each.row.sequence or 0)}
        return any(segment.row.superseded for segment in last.values())

    @property
    def is_trial(self) -> bool:
        """Whether it is a tuner's record of a trial."""
        return FORMATS[self.row.format].holds_trials

    @cached_property
    def source_keys(self) -> set[SourceKey]:
        return {segment.source_key for segment in self.segments}

    @cached_property
    def params(self) -> dict[str, Param]:
        """Its params as they are stored, with those in its path."""
        return redact(params_of_path(self.row, self.settings) | self.training.params)

    @cached_property
    def setting(self) -> FileSettings:
        """The settings of the first of its logs that says which run it belongs to."""
        found = [file_settings(segment.row, self.settings) for segment in self.segments]
        return next((each for each in found if each.run or each.separate), found[0])

    @cached_property
    def is_excerpt(self) -> bool:
        """Whether someone made its log from another: a table in a report, or an exported chart."""
        path, curves = self.row.files[0], self.training.curves
        # A chart from TensorBoard that was renamed still has this column.
        is_chart = bool(curves) and all(curve.origins[0].key == "Value" for curve in curves.values())
        return path.lower().endswith(".md") or part_names.is_chart(path) or is_chart

    @property
    def logger(self) -> tuple[bool, int, str]:
        """Identifies what wrote its lead. Of two logs of one training, that of the lower logger leads."""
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
        """The curves that can tell it from another training, best first."""
        names = samples.comparable(tuple(self.training.curves))[:_MAX_COMPARED_CURVES]
        return [name for name in names if len(self.values(name))]

    def values(self, name: Name) -> Values:
        if name not in self._values:
            self._values[name] = Values(self.training.curves[name], self.training.replaced.get(name))
        return self._values[name]


def file_settings(row: RunRow, settings: Settings) -> FileSettings:
    """Return the settings of the first of a segment's logs that says which run it belongs to."""
    found = [settings.for_file(path) for path in (logs_of(row) if settings.files else row.files[:1])]
    return next((each for each in found if each.run or each.separate), found[0])


def tracker_id(row: RunRow) -> tuple[str, str] | None:
    return (row.format, row.part) if row.part and FORMATS[row.format].has_run_ids else None
