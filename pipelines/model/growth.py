"""Whether a training has only gained points since an earlier record of it, and which."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from runlake.pipelines.model.arrays import Floats, same
from runlake.pipelines.model.training import Curve, Curves, Origin, Training, is_known


class Growth(NamedTuple):
    curves: Curves
    replaced: Curves
    """The points that were added, all at later steps than the others of their curve."""
    sources: dict[int, int]
    """For each source of the earlier points, the one that they have now."""


def growth_of(earlier: Training, later: Training) -> Growth | None:
    """None if any earlier point has changed or gone."""
    growth = Growth({}, {}, {})
    for before, now, added in (
        (earlier.curves, later.curves, growth.curves),
        (earlier.replaced, later.replaced, growth.replaced),
    ):
        for name, old in before.items():
            if name not in now or not _begins_with(now[name], old):
                return None
            for was, origin in _origins(old, now[name][: len(old)]):
                source = growth.sources.setdefault(was.source, origin.source)
                if was._replace(source=source) != origin:
                    return None
        rest = {name: curve[len(before.get(name, ())) :] for name, curve in now.items()}
        added.update({name: curve for name, curve in rest.items() if len(curve)})
    return growth


def same_points(first: Curve, second: Curve) -> bool:
    """Whether they would be stored alike, but for their origins."""
    return (
        np.array_equal(first.step, second.step)
        and np.array_equal(first.value.view(np.int64), second.value.view(np.int64))
        and _same_axis(first.epoch, second.epoch)
        and _same_axis(first.wall_time, second.wall_time, per_unit=1e6)
    )


def _begins_with(curve: Curve, start: Curve) -> bool:
    count = len(start)
    return same_points(curve[:count], start) and (len(curve) == count or curve.step[count] > start.step[-1])


def _same_axis(first: Floats, second: Floats, per_unit: float | None = None) -> bool:
    if not is_known(first) and not is_known(second):
        return True
    if per_unit:
        first, second = np.rint(first * per_unit), np.rint(second * per_unit)
    return bool(same(first, second).all())


def _origins(old: Curve, new: Curve) -> Iterator[tuple[Origin, Origin]]:
    """Each distinct pair of a point's earlier and later origin."""
    count = len(new.origins)
    pairs = [0] if len(old.origins) == count == 1 else np.flatnonzero(np.bincount(old.origin * count + new.origin))
    return ((old.origins[pair // count], new.origins[pair % count]) for pair in pairs)
