"""Detect that a training has only gained points since an earlier version, and find the added points."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from runlake.pipelines.model.arrays import Floats, same
from runlake.pipelines.model.training import Curve, Curves, Origin, Training, has_known_values


class Growth(NamedTuple):
    """The points that a training has gained. Each is at a later step than the earlier points of its curve."""

    curves: Curves
    replaced: Curves
    """The points that were added to `Training.replaced`."""
    sources: dict[int, int]
    """Maps the file digest that earlier points were stored with to that file's current digest."""


def growth_of(earlier: Training, later: Training) -> Growth | None:
    """Return the points that `later` adds to `earlier`, or None if any earlier point has changed or is gone."""
    growth = Growth({}, {}, {})
    for before, now, added in (
        (earlier.curves, later.curves, growth.curves),
        (earlier.replaced, later.replaced, growth.replaced),
    ):
        for name, old in before.items():
            if name not in now or not _begins_with(now[name], old):
                return None
            for old_origin, new_origin in _origin_pairs(old, now[name][: len(old)]):
                source = growth.sources.setdefault(old_origin.source, new_origin.source)
                if old_origin._replace(source=source) != new_origin:
                    return None
        rest = {name: curve[len(before.get(name, ())) :] for name, curve in now.items()}
        added.update({name: curve for name, curve in rest.items() if len(curve)})
    return growth


def same_points(first: Curve, second: Curve) -> bool:
    """Return whether two curves would be stored as the same rows, ignoring their origins."""
    return (
        np.array_equal(first.step, second.step)
        and np.array_equal(first.value.view(np.int64), second.value.view(np.int64))
        and _same_axis(first.epoch, second.epoch)
        and _same_axis(first.wall_time, second.wall_time, per_unit=1e6)
    )


def _begins_with(curve: Curve, start: Curve) -> bool:
    """Return whether `start` is a prefix of `curve`, and any further points are at later steps."""
    count = len(start)
    return same_points(curve[:count], start) and (len(curve) == count or curve.step[count] > start.step[-1])


def _same_axis(first: Floats, second: Floats, per_unit: float | None = None) -> bool:
    """Return whether two epoch or time axes are equal, after rounding to `1 / per_unit` if that is given."""
    if not has_known_values(first) and not has_known_values(second):
        return True
    if per_unit:
        first, second = np.rint(first * per_unit), np.rint(second * per_unit)
    return bool(same(first, second).all())


def _origin_pairs(old: Curve, new: Curve) -> Iterator[tuple[Origin, Origin]]:
    """Yield each distinct pair of a point's origin in `old` and the same point's origin in `new`."""
    count = len(new.origins)
    pairs = [0] if len(old.origins) == count == 1 else np.flatnonzero(np.bincount(old.origin * count + new.origin))
    return ((old.origins[pair // count], new.origins[pair % count]) for pair in pairs)
