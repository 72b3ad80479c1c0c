"""Summarises a segment's curves in a few columns of its row, so that candidates are found without reading points."""

from base64 import b64decode, b64encode
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import xxhash
from msgspec.structs import replace

from runlake.common.redaction import redact
from runlake.pipelines.link import thresholds
from runlake.pipelines.link.compare.params import resumed_folder
from runlake.pipelines.model.arrays import Floats, Ints
from runlake.pipelines.model.rows import RunRow
from runlake.pipelines.model.training import Curves, Name, Training, fingerprint, last_step
from runlake.pipelines.model.vocabulary import OUTCOMES, is_loss, is_measurement, is_schedule_or_progress

_SAMPLED = (0, 1, 2, 3, -3, -2, -1)
"""The positions in a curve whose values are kept."""
_MAX_SAMPLED_CURVES = 6


@lru_cache(maxsize=1 << 14)
def is_measured(name: Name) -> bool:
    """Return whether the name is of a curve that measures the model, such as a loss or an accuracy."""
    return name.split != "summary" and (is_measurement(name.metric) or name.metric in OUTCOMES - {"epsilon"})


@lru_cache(maxsize=1 << 10)
def comparable(names: tuple[Name, ...]) -> list[Name]:
    """Return the metrics that can tell trainings apart, best first, without schedules, counters and final results."""
    kept = [
        name
        for name in sorted(names, key=lambda name: (name.metric != "loss", not is_loss(name.metric), name))
        if name.split != "summary" and not is_schedule_or_progress(name.metric)
    ]
    # The splits take turns, as two loggers may share only one of them.
    turn = {name: sum(each.split == name.split for each in kept[:at][:64]) for at, name in enumerate(kept)}
    return sorted(kept, key=lambda name: (not is_measured(name), turn[name]))


def samples(curves: Curves) -> str:
    """Encode the first and last few values of the most comparable curves, as float32 in base64."""
    names = comparable(tuple(curves))
    if names and is_measured(names[0]):
        names = [name for name in names if is_measured(name)]
    values = [curves[name].value for name in names[:_MAX_SAMPLED_CURVES]]
    taken = [each.take(_positions(len(each))) for each in values if len(each) > 1]
    taken = taken or [each.take(_positions(1)) for each in values]
    if not taken:
        return ""
    with np.errstate(over="ignore"):
        return b64encode(np.concatenate(taken, dtype="<f4").tobytes()).decode()


def with_samples(row: RunRow, training: Training) -> RunRow:
    """Fill in the columns by which the linker finds a segment's candidates.

    Return a copy of `row` with them. They include a few sampled values of the curves of `training`.
    """
    curves = training.curves
    start = late_start(curves)
    return replace(
        row,
        points=sum(map(len, curves.values())),
        last_step=max(training.metadata.last_step or 0, last_step(curves)),
        fingerprint=fingerprint(curves),
        samples=samples(curves),
        keys_hash=keys_hash(row.format, curves),
        late_start=start,
        resumes_from=resumed_folder(redact(training.params)) if start else None,
    )


def sampled_curves(texts: Sequence[str | None]) -> tuple[Floats, Ints]:
    """Decode strings from `samples` into a matrix with a row for each curve, and the index of each row's string."""
    data = [b64decode(text or "") for text in texts]
    curves = np.frombuffer(b"".join(data), "<f4").reshape(-1, len(_SAMPLED))
    counts = np.array([len(each) // (4 * len(_SAMPLED)) for each in data], np.int64)
    return curves.astype(np.float64), np.repeat(np.arange(len(data)), counts)


@lru_cache(maxsize=1 << 10)
def _positions(length: int) -> np.ndarray:
    return np.array([min(at, length - 1) if at >= 0 else max(length + at, 0) for at in _SAMPLED])


def keys_hash(format: str, curves: Curves) -> int:
    """Hash the format and the metric names. Runs of one script, as in a sweep, have the same hash."""
    return _names_hash(format, tuple(curves))


@lru_cache(maxsize=1 << 10)
def _names_hash(format: str, names: tuple[Name, ...]) -> int:
    return xxhash.xxh3_64_intdigest(repr((format, sorted(map(tuple, names)))).encode()) >> 1


def late_start(curves: Curves) -> int | None:
    """Return the first step if it is further from 0 than the logging interval explains, or else None."""
    names = comparable(tuple(curves))
    if not names:
        return None
    step = max((curves[name].step for name in names[:_MAX_SAMPLED_CURVES]), key=len)
    first = int(step[0])
    interval = (int(step[-1]) - first) / (len(step) - 1) if len(step) > 1 else 1
    is_late = first > thresholds.LATE_INTERVALS * interval and all(
        curves[name].step[0] > 1 for name in names[:_MAX_SAMPLED_CURVES]
    )
    return first if is_late else None
