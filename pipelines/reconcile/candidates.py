"""The pairs of runs whose points are worth comparing. They are found from `runs` alone, and never by trying all."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence, Set
from itertools import pairwise
from operator import attrgetter

import numpy as np

from runlake.pipelines.model import layout
from runlake.pipelines.model.arrays import Floats, Ints, Mask
from runlake.pipelines.model.rows import RunRow
from runlake.pipelines.reconcile.evidence.samples import sampled_curves
from runlake.pipelines.reconcile.evidence.twins import run_setting, tracker_folder, tracker_id
from runlake.pipelines.settings import Settings

Pair = tuple[str, str]
"""Two values of `run_id`."""

_WINDOWS = np.array([(0, 1, 2), (1, 2, 3), (4, 5, 6)])
"""Three samples in a row make a probe. One logger may have an opening value more, or have lost its start."""
_MAX_MATCHES = 8
"""A probe that fits more runs than this is how a whole sweep begins, and says nothing."""
_COARSEST = 0.005
"""The largest tolerance of a sample: half of two decimals, or of three digits as a share of its size."""
_MAX_SCANNED = 128
_MAX_NEIGHBOURS = 12
_MAX_PARENTS = 48
_FEW_RUNS = 256


class Candidates:
    def __init__(self, runs: Sequence[RunRow], settings: Settings) -> None:
        self._runs = runs = sorted((run for run in runs if run.points), key=attrgetter("path", "part", "run_id"))
        self._folders = list(map(_folder, runs))
        first = {run.fingerprint: run for run in reversed(runs)}
        self._distinct = [run for run in runs if first[run.fingerprint] is run]
        self._curves, self._owner = sampled_curves([run.samples for run in self._distinct])
        repeated = {run.fingerprint for run in runs if first[run.fingerprint] is not run}
        identical = _grouped((run for run in runs if run.fingerprint in repeated), attrgetter("fingerprint"))
        groups = [*identical.values(), *_grouped((run for run in runs if run.part), tracker_id).values()]
        if any(block.run for block in settings.files):
            groups += _grouped(runs, lambda run: run_setting(run, settings).run).values()
        self._listed = {pair for members in groups if len(members) > 1 for pair in _linking(members)}
        self._listed.update(_captured_outputs(runs), _possible_resumes(runs))
        self._listed.update(_same_openings(self._distinct, self._curves, self._owner))

    def involving(self, run_ids: Set[str]) -> set[Pair]:
        listed = (*self._listed, *_neighbours(self._around(run_ids)))
        is_asked = np.array([run.run_id in run_ids for run in self._distinct], bool)
        near = _may_be_near(self._curves, is_asked[self._owner])
        probes = _Probes(self._distinct, self._curves[near], self._owner[near])
        return {pair for pair in listed if pair[0] in run_ids or pair[1] in run_ids} | probes.matching(is_asked)

    def _around(self, run_ids: Set[str]) -> list[RunRow]:
        """The runs in and below each folder whose neighbours these runs may be among."""
        if len(run_ids) > _FEW_RUNS:
            return self._runs
        located = list(zip(self._runs, self._folders, strict=True))
        own = {folder for run, folder in located if run.run_id in run_ids}
        above = {each for folder in own for each in (layout.parent(folder), layout.parent(layout.parent(folder)))}
        tops = own | above.intersection(self._folders)
        below = tuple(f"{folder}/" for folder in tops)
        return [run for run, folder in located if folder in tops or folder.startswith(below)]


def _grouped(runs: Iterable[RunRow], key: Callable[[RunRow], Hashable]) -> dict[Hashable, list[RunRow]]:
    groups = defaultdict(list)
    for run in runs:
        if (value := key(run)) is not None:
            groups[value].append(run)
    return groups


def _linking(members: list[RunRow]) -> Iterator[Pair]:
    """Each with the first few and with the next of its name, which links them all without trying every pair."""
    for at, run in enumerate(members):
        yield from ((other.run_id, run.run_id) for other in members[: min(at, _MAX_MATCHES)])
    for first, second in pairwise(sorted(members, key=lambda run: run.path.split("/")[::-1])):
        yield first.run_id, second.run_id


def _folder(run: RunRow) -> str:
    is_file = not run.files[0].startswith("/", len(run.path)) and run.path == layout.unarchived(run.files[0])
    return layout.parent(run.path) if is_file else run.path


def _neighbours(runs: Sequence[RunRow]) -> Iterator[Pair]:
    """Different kinds of log in and below one folder. They may share no probe, as when one logs the other's means."""
    by_folder = _grouped(runs, _folder)
    below: defaultdict[str, list[RunRow]] = defaultdict(list)
    for folder, members in by_folder.items():
        for above in (parent := layout.parent(str(folder)), layout.parent(parent)):
            if above in by_folder:
                below[above] += members
    for folder, members in by_folder.items():
        near = [*members, *below.get(str(folder), ())]
        if 1 < len(near) <= _MAX_NEIGHBOURS:
            for at, run in enumerate(members):
                yield from ((run.run_id, other.run_id) for other in near[at + 1 :] if other.keys_hash != run.keys_hash)


def _captured_outputs(runs: Sequence[RunRow]) -> Iterator[Pair]:
    outputs = [run for run in runs if layout.is_captured_output(run.files[0])]
    by_folder = _grouped(runs, tracker_folder) if outputs else {}
    for output in outputs:
        near = by_folder[tracker_folder(output)][:_MAX_NEIGHBOURS]
        yield from ((run.run_id, output.run_id) for run in near if run.format != output.format)


def _same_openings(runs: Sequence[RunRow], curves: Floats, owner: Ints) -> Iterator[Pair]:
    """Each run with a single value, which makes no probe, and those of other loggers that begin with that value."""
    first = np.flatnonzero(np.diff(owner, prepend=-1))
    opening = curves[first, 0]
    single = np.flatnonzero((curves[first] == opening[:, None]).all(axis=1))
    if not len(single):
        return
    order = np.argsort(opening)
    low, high = (np.searchsorted(opening[order], opening[single], side) for side in ("left", "right"))
    for at in np.flatnonzero((high - low > 1) & (high - low <= _MAX_MATCHES)):
        run, others = runs[owner[first[single[at]]]], owner[first[order[low[at] : high[at]]]]
        yield from ((runs[other].run_id, run.run_id) for other in others if runs[other].format != run.format)


def _possible_resumes(runs: Sequence[RunRow]) -> Iterator[Pair]:
    """Each run that begins late, with those near it that had got about that far."""
    late = [run for run in runs if run.late_start]
    if not late:
        return
    places: list[Callable[[RunRow], Hashable]] = [
        lambda run: (run.format, _folder(run)),
        lambda run: (run.format, layout.parent(_folder(run))),
        # Jobs, versions and dates.
        lambda run: (run.format, re.sub(r"\d+", "0", run.path)),
    ]
    for place in places:
        groups = _grouped(runs, place)
        for run in late:
            start, near = run.late_start or 0, groups[place(run)]
            for other in near if len(near) <= _MAX_PARENTS else ():
                if (other.late_start or 0) < start <= 2 * (other.last_step or 0) + 1:
                    yield other.run_id, run.run_id


def _may_be_near(curves: Floats, is_asked: Mask) -> Mask:
    """The curves with a probe that could, at the coarsest precision, match an asked one or a match of one."""
    if is_asked.sum() > _FEW_RUNS:
        return np.ones(len(curves), bool)
    near = np.ones((len(curves), len(_WINDOWS)), bool)
    for values in (curves[:, positions] for positions in _WINDOWS.T):
        asked, reach = np.sort(values[is_asked].ravel()), 3 * _COARSEST * (1 + np.abs(values[near]))
        with np.errstate(invalid="ignore"):
            low, high = values[near] - reach, values[near] + reach
        near[near.copy()] = np.searchsorted(asked, low) < np.searchsorted(asked, high, "right")
    return np.asarray(near.any(axis=1))


class _Probes:
    """Every run's probes, sorted by their sums, so that those that agree lie close together."""

    def __init__(self, runs: Sequence[RunRow], curves: Floats, owner: Ints) -> None:
        self._runs = runs
        with np.errstate(all="ignore"):
            values, tolerance = (each[:, _WINDOWS].reshape(-1, 3) for each in (curves, _tolerance(curves)))
            moving = np.flatnonzero(np.ptp(values, axis=1) > 4 * tolerance.max(axis=1))
        order = moving[np.argsort(values[moving].sum(axis=1), kind="stable")]
        self._values, self._tolerance, self._owner = values[order], tolerance[order], owner[order // len(_WINDOWS)]
        self._sum, self._reach = self._values.sum(axis=1), self._tolerance.sum(axis=1)

    def matching(self, is_asked: Mask) -> set[Pair]:
        sums = self._sum[is_asked[self._owner]]
        # The coarser of two probes finds the finer, so all that could reach one of these runs must look.
        reaching = np.searchsorted(sums, self._sum - self._reach) < np.searchsorted(
            sums, self._sum + self._reach, "right"
        )
        first, second = (self._owner[each] for each in self._matches(np.flatnonzero(reaching)))
        wanted = is_asked[first] | is_asked[second]
        pairs = (
            (self._runs[a], self._runs[b])
            for a, b in {*zip(first[wanted].tolist(), second[wanted].tolist(), strict=True)}
        )
        # Runs of one script that are as long as each other must end alike too.
        return {
            (a.run_id, b.run_id)
            for a, b in pairs
            if (a.keys_hash, a.points) != (b.keys_hash, b.points) or a.samples == b.samples
        }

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
    """How far each sample may lie from what was measured, judging by the digits that its curve's samples show."""
    error = np.abs(curves) * 2.0**-22
    leading = 10.0 ** np.floor(np.log10(np.abs(curves) + 1e-300))
    tolerance = error
    by_decimals = [np.array(10.0**-decimals) for decimals in range(2, 7)]
    for unit in [*by_decimals, *(leading * 10.0**-more for more in range(2, 5))]:
        is_rounded = (np.abs(curves - np.rint(curves / unit) * unit) <= error).all(axis=1, keepdims=True)
        tolerance = np.maximum(tolerance, is_rounded * unit / 2 + error)
    return np.asarray(tolerance)
