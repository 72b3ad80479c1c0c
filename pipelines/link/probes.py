"""Finds segments with the same values, anywhere in a warehouse, from the few samples that their rows keep.

A probe is three samples in a row. Probes are sorted by their sums, so that those that agree lie close together.
"""

from collections import defaultdict
from collections.abc import Iterator
from itertools import permutations

import numpy as np

from runlake.pipelines.model.arrays import Floats, Ints, Mask

_WINDOWS = np.array([(0, 1, 2), (1, 2, 3), (4, 5, 6)])
"""The sample positions of each probe. They overlap because one logger may have an extra first value."""
_MAX_MATCHES = 8
"""A probe that matches more segments than this is ignored: it is probably how a whole sweep begins."""
_COARSEST = 0.005
"""The largest tolerance of a sample: the rounding error of two decimals, or of three significant digits."""
_MAX_SCANNED = 128
_FEW_CURVES = 256


class Probes:
    def __init__(self, curves: Floats, owner: Ints) -> None:
        """Index `curves`, a row of samples for each curve. `owner` gives the index of each row's segment."""
        self._curves, self._owner = curves, owner

    def matching(self, is_asked: Mask) -> set[tuple[int, int]]:
        """Return the index pairs of the segments that share a probe, where `is_asked` marks at least one of the two.

        A probe is three consecutive samples of a curve.
        """
        near = _may_be_near(self._curves, is_asked[self._owner])
        return _SortedProbes(self._curves[near], self._owner[near]).matching(is_asked)

    def same_openings(self) -> Iterator[tuple[int, int]]:
        """Yield the index pairs of each segment that has only one value and the segments that begin with that value."""
        curves, owner = self._curves, self._owner
        first = np.flatnonzero(np.diff(owner, prepend=-1))
        opening = curves[first, 0]
        single = np.flatnonzero((curves[first] == opening[:, None]).all(axis=1))
        if not len(single):
            return
        order = np.argsort(opening)
        low, high = (np.searchsorted(opening[order], opening[single], side) for side in ("left", "right"))
        for at in np.flatnonzero((high - low > 1) & (high - low <= _MAX_MATCHES)):
            yield from ((other, owner[first[single[at]]]) for other in owner[first[order[low[at] : high[at]]]])

    def same_endings(self) -> Iterator[tuple[int, int]]:
        """Yield the index pairs of each segment that has a single step and those whose curves all end in its values."""
        curves, owner = self._curves, self._owner
        first = np.flatnonzero(np.diff(owner, prepend=-1))
        is_single, ends = (curves[first] == curves[first, -1:]).all(axis=1), np.append(first[1:], len(owner))
        by_ending = defaultdict(list)
        for at in np.flatnonzero(np.isin(curves[first, -1], curves[first[is_single], -1])):
            by_ending[curves[first[at] : ends[at], -1].tobytes()].append(at)
        for group in (group for group in by_ending.values() if len(group) <= _MAX_MATCHES):
            yield from ((owner[first[a]], owner[first[b]]) for a, b in permutations(group, 2) if is_single[b])


def _may_be_near(curves: Floats, is_asked: Mask) -> Mask:
    """Mark the curves that are close enough to an `is_asked` curve to affect its matches. It is a quick filter."""
    if is_asked.sum() > _FEW_CURVES:
        return np.ones(len(curves), bool)
    near = np.ones((len(curves), len(_WINDOWS)), bool)
    for values in (curves[:, positions] for positions in _WINDOWS.T):
        asked, reach = np.sort(values[is_asked].ravel()), 3 * _COARSEST * (1 + np.abs(values[near]))
        with np.errstate(invalid="ignore"):
            low, high = values[near] - reach, values[near] + reach
        near[near.copy()] = np.searchsorted(asked, low) < np.searchsorted(asked, high, "right")
    return np.asarray(near.any(axis=1))


class _SortedProbes:
    def __init__(self, curves: Floats, owner: Ints) -> None:
        with np.errstate(all="ignore"):
            values, tolerance = (each[:, _WINDOWS].reshape(-1, 3) for each in (curves, _tolerance(curves)))
            moving = np.flatnonzero(np.ptp(values, axis=1) > 4 * tolerance.max(axis=1))
        order = moving[np.argsort(values[moving].sum(axis=1), kind="stable")]
        self._values, self._tolerance, self._owner = values[order], tolerance[order], owner[order // len(_WINDOWS)]
        self._sum, self._reach = self._values.sum(axis=1), self._tolerance.sum(axis=1)

    def matching(self, is_asked: Mask) -> set[tuple[int, int]]:
        sums = self._sum[is_asked[self._owner]]
        # A match is found from the probe with the wider tolerance, so search from each that reaches an asked one.
        reaching = np.searchsorted(sums, self._sum - self._reach) < np.searchsorted(
            sums, self._sum + self._reach, "right"
        )
        first, second = (self._owner[each] for each in self._matches(np.flatnonzero(reaching)))
        wanted = is_asked[first] | is_asked[second]
        return {*zip(first[wanted].tolist(), second[wanted].tolist(), strict=True)}

    def _matches(self, probes: Ints) -> tuple[Ints, Ints]:
        found, counts = [(probes[:0], probes[:0])], np.zeros(len(self._sum), np.int64)
        for direction in (1, -1):
            active = probes
            for distance in range(1, _MAX_SCANNED):
                other = active + direction * distance
                going: Mask = (other >= 0) & (other < len(self._sum)) & (counts[active] <= _MAX_MATCHES)
                active, other = active[going], other[going]
                going = np.abs(self._sum[other] - self._sum[active]) <= self._reach[active]
                active, other = active[going], other[going]
                if not len(active):
                    break
                ours, theirs = active, other
                for at in range(3):
                    close = np.abs(self._values[ours, at] - self._values[theirs, at]) <= self._tolerance[ours, at]
                    ours, theirs = ours[close], theirs[close]
                apart = self._owner[ours] != self._owner[theirs]
                counts[ours[apart]] += 1
                found.append((ours[apart], theirs[apart]))
        ours, theirs = (np.concatenate(side) for side in zip(*found, strict=True))
        rare = counts[ours] <= _MAX_MATCHES
        return ours[rare], theirs[rare]


def _tolerance(curves: Floats) -> Floats:
    """Return each sample's possible rounding error, judged by the digits that its curve's samples show."""
    error = np.abs(curves) * 2.0**-22
    leading = 10.0 ** np.floor(np.log10(np.abs(curves) + 1e-300))
    tolerance = error
    by_decimals = [np.array(10.0**-decimals) for decimals in range(2, 7)]
    for unit in [*by_decimals, *(leading * 10.0**-more for more in range(2, 5))]:
        is_rounded = (np.abs(curves - np.rint(curves / unit) * unit) <= error).all(axis=1, keepdims=True)
        tolerance = np.maximum(tolerance, is_rounded * unit / 2 + error)
    return np.asarray(tolerance)
