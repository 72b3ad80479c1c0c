"""One training as named curves: the form that everything after the readers works on."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

import msgspec
import numpy as np
import xxhash

from runlake.pipelines.model.arrays import Floats, Ints, Mask
from runlake.pipelines.model.links import Link
from runlake.pipelines.model.provenance import Provenance
from runlake.pipelines.model.system_metrics import SystemMetrics

Param = str | int | float | bool
StepUnit = Literal["step", "epoch", "row"]
Beginning = Literal["log", "step back", "new training"]

_NANS = np.broadcast_to(np.float64("nan"), 1 << 40)
_ZEROS = np.broadcast_to(np.int64(0), 1 << 40)


class Name(NamedTuple):
    """A curve's normalized name, such as `train/loss`."""

    split: str
    metric: str


LOSS = Name("train", "loss")
EVAL_LOSS = Name("eval", "loss")


class Origin(NamedTuple):
    """Where a point came from."""

    key: str
    """The metric's name as logged."""
    source: int
    """The digest of the file."""
    reader: str
    """Format and code version, as `csv/1`."""

    @property
    def format(self) -> str:
        return self.reader.partition("/")[0]


@dataclass(frozen=True, slots=True)
class Curve:
    """Points of one metric, sorted by step. Arrays are shared between curves, so never change one in place."""

    step: Ints
    value: Floats
    epoch: Floats
    """NaN where unknown."""
    wall_time: Floats
    """Seconds since 1970, NaN where unknown."""
    origin: Ints
    """Each point's index in `origins`."""
    origins: tuple[Origin, ...]

    @staticmethod
    def of(
        step: Ints, value: Floats, origin: Origin, epoch: Floats | None = None, wall_time: Floats | None = None
    ) -> Curve:
        """Build a curve from one key of one file. Unknown axes and the constant origin take no memory."""
        unknown = _NANS[: len(step)]
        epoch, wall_time = unknown if epoch is None else epoch, unknown if wall_time is None else wall_time
        return Curve(step, value, epoch, wall_time, _ZEROS[: len(step)], (origin,))

    @staticmethod
    def union(curves: Sequence[Curve]) -> Curve:
        """Merge the points of `curves`, sorted by step. Points that share a step keep their order."""
        joined = Curve.concatenate(curves)
        if any(joined is curve for curve in curves) or not (joined.step[1:] < joined.step[:-1]).any():
            return joined
        return joined[np.argsort(joined.step, kind="stable")]

    @staticmethod
    def concatenate(curves: Sequence[Curve]) -> Curve:
        """Join the points of `curves` in the order given, without sorting them by step."""
        curves = [curve for curve in curves if len(curve)] or curves[:1]
        if len(curves) == 1:
            return curves[0]
        origins = {origin: None for curve in curves for origin in curve.origins}
        index = {origin: number for number, origin in enumerate(origins)}
        step = np.concatenate([curve.step for curve in curves])
        origin = _ZEROS[: len(step)]
        if len(origins) > 1:
            origin = np.concatenate(
                [np.array([index[each] for each in curve.origins])[curve.origin] for curve in curves]
            )
        return Curve(
            step,
            np.concatenate([curve.value for curve in curves]),
            _joined_axes([curve.epoch for curve in curves]),
            _joined_axes([curve.wall_time for curve in curves]),
            origin,
            tuple(origins),
        )

    def with_sources(self, renewed: Mapping[int, int]) -> Curve:
        """Return the curve with the files' content hashes in its origins replaced. `renewed` maps old to new."""
        origins = (each._replace(source=renewed.get(each.source, each.source)) for each in self.origins)
        return replace(self, origins=tuple(origins))

    def __len__(self) -> int:
        return len(self.step)

    def __getitem__(self, which: Ints | Mask | slice) -> Curve:
        columns = self.step[which], self.value[which], self.epoch[which], self.wall_time[which], self.origin[which]
        return Curve(*columns, self.origins)


def has_known_values(axis: Floats) -> bool:
    """Return whether a non-empty epoch or time axis has any value other than NaN."""
    return bool(axis[0] == axis[0] or (axis.strides[0] and not np.isnan(axis).all()))


def _joined_axes(axes: Sequence[Floats]) -> Floats:
    return np.concatenate(axes) if any(map(has_known_values, axes)) else _NANS[: sum(map(len, axes))]


Curves = dict[Name, Curve]
"""Curves by name. Every curve has at least one point."""


class RunMetadata(msgspec.Struct, omit_defaults=True):
    """What a log says of its run as a whole. None is unknown, and every number is finite."""

    status: Literal["finished", "incomplete", "failed"] | None = None
    last_step: int | None = None
    last_epoch: float | None = None
    max_steps: int | None = None
    save_steps: int | None = None
    tokens: int | None = None
    runtime_s: float | None = None
    total_flos: float | None = None
    train_batch_size: int | None = None
    best_metric: float | None = None
    best_checkpoint: str | None = None
    best_step: int | None = None
    started_at: float | None = None
    """Seconds since 1970, UTC."""
    objectives: dict[str, Literal["min", "max"]] | None = None
    """For a tuner's trial: the goal of each `split/metric` that its study optimizes, the main one first."""
    is_pruned: bool | None = None
    """Whether a tuner stopped the trial early on purpose."""
    earlier_params: dict[str, Param] | None = None
    """The run's params from before a sidecar was rewritten. They are kept until a log is written again."""

    unaliased: dict[str, str] | None = None
    """For each curve that an alias renamed, the `split/metric` that it has without aliases."""
    replaced_params: list[tuple[str, str]] | None = None
    """The keys and values of the params that a rewritten sidecar changed while the log went on."""
    provenance: Provenance | None = None
    """What the run's files say about its launch. `checks/provenance.py` adds what its params say."""

    def changed(self, **fields: object) -> RunMetadata:
        """Return a copy with these fields replaced."""
        return msgspec.structs.replace(self, **fields)

    def without_steps(self) -> RunMetadata:
        """Return a copy without the fields that count in the log's steps, for points that moved to another axis."""
        return self.changed(last_step=None, max_steps=None, save_steps=None, best_step=None)

    def updated(self, later: RunMetadata) -> RunMetadata:
        """Return a copy that is overridden by every field of `later` that is not None."""
        known = {name: value for name, value in msgspec.structs.asdict(later).items() if value is not None}
        return msgspec.structs.replace(self, **known)


class Checkpoint(NamedTuple):
    """A checkpoint of a training. The stored table `checkpoints` describes the fields."""

    step: int
    path: str
    on_disk: bool = True
    abandoned: bool = False
    bytes: int | None = None
    has_weights: bool | None = None
    """None until its folder has been listed."""
    logged_step: int | None = None
    complete: bool | None = None
    """None until its files have been checked."""
    doubt: str | None = None

    @property
    def step_in_log(self) -> int | None:
        """Return the step at which the log's points measure this checkpoint, or None if that is uncertain.

        A checkpoint that was never listed is known from the Trainer's state, whose steps are those of the log.
        """
        return self.step if self.has_weights is None else self.logged_step


@dataclass(eq=False)
class Training:
    """The curves, params and metadata of a segment, or of a run that is composed of segments."""

    format: str
    step_unit: StepUnit = "step"
    curves: Curves = field(default_factory=dict)
    """No step occurs twice in a curve."""
    replaced: Curves = field(default_factory=dict)
    """Points that later ones replaced. A step may occur many times."""
    metadata: RunMetadata = field(default_factory=RunMetadata)
    params: dict[str, Param] = field(default_factory=dict)
    checkpoints: list[Checkpoint] = field(default_factory=list)
    group: str = ""
    """The value of the group column, where one log holds several runs side by side."""
    begins: Beginning = "log"
    """What precedes it: the start of the log, a step that went back, or the writer's sign that a training has ended."""
    links: Sequence[Link] = ()
    """How its segments relate to each other and to other runs."""
    system_metrics: SystemMetrics = field(default_factory=dict)
    """The linker ignores these. A composed run gets those of all its segments when it is stored."""


def first_step(curves: Curves) -> int:
    """Return the lowest step of any curve, or -1 if there are no points."""
    return min((int(curve.step[0]) for curve in curves.values()), default=-1)


def last_step(curves: Curves) -> int:
    """Return the highest step of any curve, or -1 if there are no points."""
    return max((int(curve.step[-1]) for curve in curves.values()), default=-1)


def sources_of(training: Training) -> set[int]:
    """Return the content hashes of the files that a training's points came from, replaced points included."""
    curves = *training.curves.values(), *training.replaced.values()
    used = (
        each.origins if len(each.origins) == 1 else [each.origins[at] for at in np.unique(each.origin)]
        for each in curves
    )
    return {origin.source for origins in used for origin in origins}


def fingerprint(curves: Curves) -> int:
    """Hash the curves' names, steps and values into a non-negative 64-bit integer."""
    digest = xxhash.xxh3_64()
    for name, curve in sorted(curves.items(), key=lambda item: item[0]):
        digest.update(repr(tuple(name)).encode())
        digest.update(np.ascontiguousarray(curve.step).data)
        digest.update(np.ascontiguousarray(curve.value).data)
    return digest.intdigest() >> 1
