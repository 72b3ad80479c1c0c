"""Convert between curves and the Arrow tables of `metrics` and `replaced_points`."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from runlake.pipelines.model.arrays import Floats, Ints
from runlake.pipelines.model.training import Curve, Curves, Name, Origin, has_known_values
from runlake.schemas.arrow import arrow_schema
from runlake.schemas.stored import METRICS

_CHUNK_POINTS = 1 << 18
_TIME_RANGE_S = 2.5e11


class _RevisionCurve(NamedTuple):
    """A curve, or a slice of one, with the name and the revision that it is stored under."""

    name: Name
    revision: int
    curve: Curve


def to_table(runs: Mapping[int, Curves]) -> pa.Table:
    """Build the table of points from each revision's curves, sorted by split, metric, revision and step."""
    stored_curves = [
        _RevisionCurve(name, revision, curve) for revision, curves in runs.items() for name, curve in curves.items()
    ]
    stored_curves.sort(key=lambda each: (each.name, each.revision))
    batches: list[pa.RecordBatch] = []
    short_curves: list[_RevisionCurve] = []
    for stored in stored_curves:
        if len(stored.curve) < _CHUNK_POINTS:
            short_curves.append(stored)
        else:
            batches += [*_batch_of_short_curves(short_curves), *_batches_of_long_curve(stored)]
            short_curves = []
    return pa.Table.from_batches([*batches, *_batch_of_short_curves(short_curves)], arrow_schema(METRICS))


def _batch_of_short_curves(stored_curves: Sequence[_RevisionCurve]) -> Iterator[pa.RecordBatch]:
    """Yield one record batch for all of these short curves, or nothing if there are none."""
    if stored_curves:
        curves = [stored.curve for stored in stored_curves]
        yield _record_batch(_identity_columns(stored_curves) | _measured_columns(curves))


def _batches_of_long_curve(stored: _RevisionCurve) -> Iterator[pa.RecordBatch]:
    """Yield a long curve in chunks that share its memory, and that share one copy of the constant columns."""
    identity = None
    for start in range(0, len(stored.curve), _CHUNK_POINTS):
        curve = stored.curve[start : start + _CHUNK_POINTS]
        if identity is None or len(curve.origins) > 1:
            identity = _identity_columns([stored._replace(curve=curve)])
            nulls = pa.nulls(len(curve), pa.int64())
        columns = identity | _measured_columns([curve], nulls)
        yield _record_batch({name: column.slice(0, len(curve)) for name, column in columns.items()})


def _record_batch(columns: dict[str, pa.Array]) -> pa.RecordBatch:
    return pa.record_batch([columns[name] for name in METRICS.names], schema=arrow_schema(METRICS))


def _identity_columns(stored_curves: Sequence[_RevisionCurve]) -> dict[str, pa.Array]:
    """Build the columns that say whose each point is and where it came from."""
    sizes = np.array([len(stored.curve) for stored in stored_curves])
    origins: list[Origin] = []
    spans: list[int] = []
    for stored in stored_curves:
        curve = stored.curve
        starts = [0] if len(curve.origins) == 1 else np.flatnonzero(np.diff(curve.origin, prepend=-1)).tolist()
        origins += [curve.origins[curve.origin[start]] for start in starts]
        spans += [end - start for start, end in zip(starts, [*starts[1:], len(curve)], strict=True)]
    counts = np.array(spans)
    return {
        "revision": pa.array(np.repeat([stored.revision for stored in stored_curves], sizes)),
        "split": _label_column([stored.name.split for stored in stored_curves], sizes),
        "metric": _label_column([stored.name.metric for stored in stored_curves], sizes),
        "key": _label_column([origin.key for origin in origins], counts),
        "source": pa.array(np.repeat([origin.source for origin in origins], counts)),
        "reader": _label_column([origin.reader for origin in origins], counts),
    }


def _label_column(texts: list[str], counts: Ints) -> pa.DictionaryArray:
    """Build a dictionary-encoded column in which `texts[i]` is repeated `counts[i]` times."""
    # With sorted labels the codes compare as the texts do, which speeds up the check of the key.
    codes = {text: code for code, text in enumerate(sorted(set(texts)))}
    indices = np.repeat(np.array([codes[text] for text in texts], np.int32), counts)
    dictionary = pa.array([text.encode("utf-8", "backslashreplace") for text in codes], pa.string())
    return pa.DictionaryArray.from_arrays(indices, dictionary, safe=False)


def _measured_columns(curves: Sequence[Curve], nulls: pa.Array | None = None) -> dict[str, pa.Array]:
    """Build the columns `step`, `value`, `epoch` and `wall_time`. `nulls` is an all-null array to reuse."""
    schema = arrow_schema(METRICS)
    step = _concatenate([curve.step for curve in curves])
    nulls = pa.nulls(len(step), pa.int64()) if nulls is None else nulls
    columns = {
        "step": pa.array(step),
        "value": pa.array(_concatenate([curve.value for curve in curves])),
        "epoch": nulls.view(pa.float64()),
        "wall_time": nulls.view(schema.field("wall_time").type),
    }
    if any(has_known_values(curve.epoch) for curve in curves):
        columns["epoch"] = pa.array(_concatenate([curve.epoch for curve in curves]), from_pandas=True)
    if any(has_known_values(curve.wall_time) for curve in curves):
        seconds = _concatenate([curve.wall_time for curve in curves])
        known = np.abs(seconds) < _TIME_RANGE_S
        micros = np.rint(np.where(known, seconds, 0) * 1e6).astype(np.int64)
        columns["wall_time"] = pa.array(micros, schema.field("wall_time").type, mask=~known)
    return columns


def _concatenate(arrays: Sequence[Ints] | Sequence[Floats]) -> Floats:
    return np.ascontiguousarray(arrays[0]) if len(arrays) == 1 else np.concatenate(arrays)


def from_tables(tables: Iterable[pa.Table], sources: Mapping[int, Mapping[int, int]]) -> dict[int, Curves]:
    """Rebuild each revision's curves from tables of points, each of which must be in stored order.

    `sources` has, for each revision, a map from the files' content hashes that were stored to the current ones.
    """
    runs: dict[int, dict[Name, list[Curve]]] = {}
    stretches = (stretch for table in tables for batch in table.to_batches() for stretch in _stretches(batch))
    for (name, revision), together in groupby(stretches, key=lambda stretch: stretch[:2]):
        curve = Curve.union([stretch.curve for stretch in together])
        renewed = curve.with_sources(sources[revision]) if sources[revision] else curve
        runs.setdefault(revision, {}).setdefault(name, []).append(renewed)
    # A curve's parts are let go as soon as they are joined.
    return {revision: {name: Curve.union(parts.pop(name)) for name in list(parts)} for revision, parts in runs.items()}


def _stretches(batch: pa.RecordBatch) -> Iterator[_RevisionCurve]:
    """Yield a curve for each stretch of rows with one stored run (its revision), metric, logged key and file."""
    labels = {name: batch[name].dictionary.to_pylist() for name in ("split", "metric", "key", "reader")}
    codes = {name: batch[name].indices.to_numpy() for name in labels}
    revision, source, step, value = (batch[name].to_numpy() for name in ("revision", "source", "step", "value"))
    epoch = wall_time = np.broadcast_to(np.nan, len(batch))
    if batch["epoch"].null_count < len(batch):
        epoch = batch["epoch"].to_numpy(zero_copy_only=False)
    if batch["wall_time"].null_count < len(batch):
        wall_time = batch["wall_time"].cast(pa.int64()).to_numpy(zero_copy_only=False) / 1e6
    begins = np.zeros(len(batch), bool)
    begins[:1] = True
    for column in (revision, source, *codes.values()):
        begins[1:] |= column[1:] != column[:-1]
    starts = np.flatnonzero(begins).tolist()
    for start, end in zip(starts, [*starts[1:], len(batch)], strict=False):
        split, metric, key, reader = (labels[name][codes[name][start]] for name in labels)
        rows = slice(start, end)
        curve = Curve.of(step[rows], value[rows], Origin(key, int(source[start]), reader), epoch[rows], wall_time[rows])
        yield _RevisionCurve(Name(split, metric), int(revision[start]), curve)
